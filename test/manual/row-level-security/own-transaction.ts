import { sql } from 'drizzle-orm';
import type { Database } from 'onceward';

export const cardsOf = (db: Database, tenant: string) =>
  db.transaction(async (tx) => {
    await tx.execute(sql`select set_config('role', 'app_tenant', true), set_config('app.tenant', ${tenant}, true)`);
    return (await tx.execute(sql`select id from cards`)).rows;
  });
