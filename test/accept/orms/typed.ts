import type { Knex } from 'knex';
import type { Kysely } from 'kysely';
import type { Command, Once } from 'onceward';
import type { Sequelize } from 'sequelize';
import type { DataSource } from 'typeorm';
// The test links this to the generated client.
import type { PrismaClient } from './prisma/index.js';

type Tx = NonNullable<Parameters<Once['admin']['resolve']>[1]['tx']>;
declare const once: Once;
declare const command: Command;
declare const prisma: PrismaClient;
declare const kysely: Kysely<{ accounts: { id: string } }>;
declare const typeOrm: DataSource;
declare const knex: Knex;
declare const sequelize: Sequelize;

const submit = (tx: Tx) => once.submit(command, null as never, { requestId: 'id', tx });

await prisma.$transaction((tx) => submit(tx));
await prisma.$extends({ client: { hello: () => 1 } }).$transaction((tx) => submit(tx));
await kysely.transaction().execute((tx) => submit(tx));
await submit(await kysely.startTransaction().execute());
await typeOrm.transaction((tx) => submit(tx));
await submit(typeOrm.createQueryRunner());
await knex.transaction((tx) => submit(tx));
await sequelize.transaction((tx) => submit(tx));

// @ts-expect-error It is no transaction.
await submit(kysely);
// @ts-expect-error It is no transaction.
await submit(knex);
// @ts-expect-error It is no transaction.
await submit(sequelize);
// @ts-expect-error It has not been awaited.
await submit(sequelize.transaction());
// @ts-expect-error It is nothing of the kind.
await submit({});
