import type { TransactionStart } from 'onceward';

export async function onTransaction({ client, scope }: TransactionStart) {
  await client.query(`select set_config('role', 'app_tenant', true), set_config('app.tenant', $1, true)`, [scope]);
}
