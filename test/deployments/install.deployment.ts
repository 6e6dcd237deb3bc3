import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Child } from '../support/child.js';
import { expect, ROOT, test, V8_FLAGS } from '../support/index.js';
import { copyCheckout, emptyProject, sh } from './rig/project.js';
import { packedTarball } from './rig/tarball.js';

const INSTALL = 'npm install --prefer-offline --no-audit --no-fund';
const slowly = { timeout: 900_000 };

/** Does what the README says after the install, and then migrates a real server. */
async function useStarter(world, project) {
  expect(await sh(project, 'npx onceward init')).toMatch(/Next:\n\n {2}npx tsx --test app.test.ts\n/);
  expect(await sh(project, 'npx tsx --test app.test.ts', V8_FLAGS)).toMatch(/pass 2\n. fail 0/);
  await sh(project, `"${process.execPath}" "${ROOT}/node_modules/typescript/bin/tsc"`);

  const dev = new Child('node_modules/.bin/onceward', ['dev', 'app.ts'], {
    cwd: project,
    env: { ...V8_FLAGS, PORT: '0' },
  });
  world.onClose(() => dev.kill());
  await dev.waitForLine(/^wallets is ready/, { timeoutMs: 60_000 });
  const answers = await sh(project, dev.lines.filter((line) => line.startsWith('curl ')).join('\n'));
  expect(answers.match(/"balance":\d+|idempotent-replayed/g).join(' ')).toBe(
    '"balance":1000 "balance":900 idempotent-replayed "balance":900 "balance":900',
  );
  const [, dashboard] = /^Dashboard: (.*)/m.exec(dev.output);
  expect(await (await fetch(`${dashboard}/dashboard.js`)).text()).toContain('Sign in to Onceward');
  expect(await sh(project, 'npx onceward status debit-1')).toContain('succeeded');
  expect(await dev.terminate()).toBe(0);

  await sh(project, `DATABASE_URL='${world.databaseUrl}' npx onceward migrate app.ts`);
  expect([await world.count('wallets'), await world.count('onceward.installation')]).toEqual([0, 1]);
}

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

test('installed from a git URL, it works in an ESM project', slowly, async ({ world }) => {
  const checkout = copyCheckout(join(world.folder, 'checkout'));
  // To build a git dependency, npm first installs all of its devDependencies.
  await sh(checkout, 'node scripts/print-resolved-lock.mjs > ../lock.json && mv ../lock.json package-lock.json');
  await sh(checkout, 'git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm All');
  const project = await emptyProject(join(world.folder, 'project'), 'module');
  await sh(project, `${INSTALL} git+file://${checkout} drizzle-orm zod`);
  await useStarter(world, project);
});
