import { join } from 'node:path';
import { expect, ROOT, test } from '../support/index.js';

/** Runs `npm start`, pastes what it prints into a shell, and stops it as a supervisor would. */
async function takeTour(world, env) {
  const npm = world.run('npm', ['--prefix', ROOT, 'start'], {
    npm_config_update_notifier: 'false',
    LOG_FORMAT: undefined,
    ...env,
  });
  // npm cannot pass SIGKILL on to its child.
  world.onClose(() => npm.terminate());
  await npm.waitForLine(/^orders is ready/, { timeoutMs: 60_000 });
  const shell = world.run('sh', ['-ec', npm.lines.filter((line) => /^(curl|#) /.test(line)).join('\n')], env);
  expect(await shell.exited()).toBe(0);
  const [, dashboard] = /^Dashboard: (.*)/m.exec(npm.output);
  expect(await (await fetch(`${dashboard}/dashboard.js`)).text()).toContain('Sign in to Onceward');
  expect(await npm.terminate()).toBe(0);
  expect(npm.output).toMatch(/INFO: stopped/);

  expect(shell.output).toMatch(/^idempotent-replayed: true/m);
  const answers = shell.lines.filter((line) => line.startsWith('{')).map((line) => JSON.parse(line));
  const [, , , paid, paidAgain, lookedUp, wallet] = answers;
  expect(paid).toMatchObject({ request_id: 'pay-1', status: 'succeeded', result: { status: 'paid' } });
  expect([paidAgain, lookedUp]).toEqual([paid, paid]);
  expect(wallet).toMatchObject({ balance: 750, ledger: [{ amount: -250 }, { amount: 1000 }] });
  return { answers, printed: npm.output };
}

test('npm start needs no servers, its lines work as pasted, and its data survives a restart', async ({ world }) => {
  const env = { DATABASE_URL: undefined, REDIS_URL: undefined, ONCEWARD_DATA_DIR: join(world.folder, 'data') };
  const first = await takeTour(world, env);
  expect((await takeTour(world, env)).answers).toEqual(first.answers);
});

test('npm start uses the real servers when they are named, and prints no API key', async ({ world }) => {
  const { printed } = await takeTour(world, { ONCEWARD_API_KEYS: 'acme:s3cret', API_KEY: 's3cret' });
  expect(await world.count(`ledger where tenant_id = 'acme'`)).toBe(2);
  expect(printed).not.toContain('s3cret');
});
