import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, ROOT, test } from '../support/index.js';
import { generatedPrisma } from '../support/prisma/client.js';
import { emptyProject, sh } from './rig/project.js';
import { INSTALL, useStarter } from './rig/starter.js';
import { packedTarball } from './rig/tarball.js';

const slowly = { timeout: 900_000 };

test('the tarball passes the package linters, and works in a CommonJS project', slowly, async ({ world }) => {
  const tarball = await packedTarball();
  await sh(ROOT, `npx publint --strict "${tarball}" && npx attw "${tarball}" --exclude-entrypoints envelope.json`);

  const project = await emptyProject(join(world.folder, 'project'), 'commonjs');
  await sh(project, `${INSTALL} "${tarball}" drizzle-orm zod`);
  await useStarter(world, project);

  // Plain JavaScript of both kinds. That it ends shows that importing starts nothing.
  writeFileSync(join(project, 'a.cjs'), "console.log(typeof require('onceward').connect)");
  writeFileSync(join(project, 'a.mjs'), "import { connect } from 'onceward'; console.log(typeof connect)");
  expect(await sh(project, 'node a.cjs && node a.mjs')).toBe('function\nfunction');

  // No ORM is installed but the one that each entry point is for.
  const installed = readdirSync(join(project, 'node_modules'));
  expect(installed.filter((name) => /prisma|kysely|typeorm|knex|sequelize/.test(name))).toEqual([]);
  const useJoined = (load, entry, make) => `const { connect, defineApp } = ${load}('onceward');
    const { Pool } = ${load}('pg'), joining = ${load}('onceward/${entry}');
    (async () => {
      const pool = new Pool({ connectionString: '${world.databaseUrl}' });
      const once = await connect(defineApp({ name: 'wallets' }), { database: pool });
      const backend = async (on) => (await on.query('select pg_backend_pid() as pid')).rows[0].pid;
      const joined = ${make};
      const work = async ({ client }) => (await backend(client)) === (await backend(joined));
      console.log(await once.guard({ requestId: '${load} ${entry}', transaction: true }, work));
      await once.close().then(() => pool.end());
    })();`;
  const runBoth = (...program) => {
    writeFileSync(join(project, 'join.cjs'), useJoined('require', ...program));
    writeFileSync(join(project, 'join.mjs'), useJoined('await import', ...program));
    return sh(project, 'node join.cjs && node join.mjs');
  };
  expect(await runBoth('pg', 'joining.joinPool(pool)')).toBe('true\ntrue');
  await sh(project, `${INSTALL} @prisma/adapter-pg@7`);
  const overPrisma = `{ query: async (text) => ({ rows: await prisma.$queryRawUnsafe(text) }) }`;
  const generated = `process.getBuiltinModule('module').createRequire(process.cwd() + '/')('${generatedPrisma()}')`;
  const made = `joining.joinPrisma(pool, (adapter) => new (${generated}.PrismaClient)({ adapter }))`;
  expect(await runBoth('prisma', `((prisma) => (${overPrisma}))(${made})`)).toBe('true\ntrue');

  // Nest is an optional peer: absent until now, and all that its entry point needs.
  expect(readdirSync(join(project, 'node_modules'))).not.toContain('@nestjs');
  await sh(project, `${INSTALL} @nestjs/core@12 @nestjs/common@12`);
  const useNest = `NestFactory.createApplicationContext(
    OncewardModule.forRoot({ app: { name: 'wallets' }, connect: { database: '${world.databaseUrl}' } }), { logger: false },
  ).then(async (nest) => { console.log((await nest.get(ONCE).health()).ready); await nest.close(); })`;
  const loadNest = (load) =>
    `const { NestFactory } = ${load}('@nestjs/core'), { OncewardModule, ONCE } = ${load}('onceward/nestjs');`;
  writeFileSync(join(project, 'nest.cjs'), loadNest('require') + useNest);
  writeFileSync(join(project, 'nest.mjs'), loadNest('await import') + useNest);
  expect(await sh(project, 'node nest.cjs && node nest.mjs')).toBe('true\ntrue');
});
