import { Child } from '../../support/child.js';
import { expect, ROOT, V8_FLAGS } from '../../support/index.js';
import { sh } from './project.js';

export const INSTALL = 'npm install --prefer-offline --no-audit --no-fund';

/** Does what the README says after the install, and then migrates a real server. */
export async function useStarter(world, project) {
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
