import { wallet } from '../../support/bank.js';
import { expect, test, until } from '../../support/index.js';
import { openAdmin } from './port.js';

test('each fault in a body is named', async ({ world }) => {
  const { post } = await openAdmin(world, { work: false });
  const signed = { requestId: 'r', note: 'n' };
  const cases: [string, unknown, string[]][] = [
    ['list', [], ['']],
    ['list', { status: 'done', since: 'yesterday', limit: '5', scop: 'a' }, ['scop', 'status', 'since', 'limit']],
    ['list', { entity: 'a\0b' }, ['entity']],
    ['list', { limit: 5000 }, ['limit']],
    ['overview', { spanMs: 1e10 }, ['spanMs']],
    ['resolve', { ...signed, outcome: { kind: 'done' } }, ['outcome.value']],
    ['resolve', { ...signed, outcome: { kind: 'absent', value: 1 } }, ['outcome.value']],
    ['resolve', { ...signed, outcome: { kind: 'absent' }, tx: {} }, ['tx']],
    ['resolve', { requestId: 'r' }, ['outcome', 'note']],
    ['submit', { lines: Array(251).fill('{}') }, ['lines']],
    ['quarantine.admit', { id: '1', note: ' ' }, ['note']],
    ['quarantine.discard', { id: '1' }, ['note']],
    ['sinks.skip', { sink: 's', eventId: 'e', note: '' }, ['note']],
    ...['redrive', 'cancel', 'abandon'].map((name): [string, unknown, string[]] => [
      name,
      { requestId: 'r', note: '\n' },
      ['note'],
    ]),
  ];
  for (const [name, body, fields] of cases) {
    const answer = await post(name, body);
    expect([name, answer.status, answer.body.fields?.map(({ field }) => field)]).toEqual([name, 400, fields]);
  }
  expect((await post('constructor')).status).toBe(404);
  expect((await post('history', { requestId: 'r' })).body).toMatchObject({ code: 'REQUEST_NOT_FOUND' });
});

test('it describes the app, and hides fields in every view of a request', async ({ world }) => {
  const { post, settle } = await openAdmin(world, { app: { machines: [wallet] } });
  const { body: app } = await post('app');
  expect(app).toMatchObject({ name: 'sample', actor: 'local' });
  expect(app.commands[0]).toEqual({ name: 'tick', kind: 'handler', description: 'Echoes its input.' });
  expect(app.machines).toEqual([{ name: 'wallet', transitions: wallet.transitions }]);

  const { createdAt } = await settle('tick', { of: 'a', n: 1, card: '4242-4242' }, 'r');
  for (const name of ['list', 'history', 'lookup']) {
    const shown = JSON.stringify((await post(name, { requestId: 'r' })).body);
    expect(shown).toContain(createdAt.toISOString());
    expect(shown).toContain('[hidden]');
    expect(shown).not.toContain('4242-4242');
  }
});

test('a quarantined body is shown masked and bounded, and its mask cannot be admitted', async ({ world }) => {
  const { once, post } = await openAdmin(world);
  const message = (request_id, input) => ({ request_id, command: 'tick', input });
  await world
    .producer('sample')
    .send(
      message('masked', { of: 'a', card: '4242-4242' }),
      message('long', { of: 'x'.repeat(100_000) }),
      message('cut', { card: '4242-4242', of: 'x'.repeat(400_000) }),
      message('binary', {}),
    );
  await until(async () => (await once.admin.quarantine.list()).items.length === 4);
  await world.sql(`update onceward.quarantine set body = '\\xff00' where request_id = 'binary'`);
  const { items } = (await post('quarantine.list')).body;
  const { masked, long, cut, binary } = Object.fromEntries(items.map((entry) => [entry.requestId, entry]));
  expect(JSON.stringify(items)).not.toContain('4242-4242');
  expect(masked).toMatchObject({ isText: true, truncated: false });
  expect(JSON.parse(masked.body).input).toEqual({ of: 'a', card: '[hidden]' });
  expect([long.body.length, long.clipped, long.truncated, cut.truncated]).toEqual([16_384, true, false, true]);
  expect(cut.body).toMatch(/"card" \[hidden\]$/);
  expect(binary.isText).toBe(false);

  const admit = (card) =>
    post('quarantine.admit', { id: masked.id, note: 'n', envelope: message('masked', { of: 'a', n: 1, card }) });
  expect((await admit('[hidden]')).status).toBe(400);
  expect(await admit('4242-4242')).toMatchObject({ status: 200, body: { requests: [{ requestId: 'masked' }] } });
  expect(await once.lookup('masked', { waitMs: 20_000 })).toMatchObject({ result: { card: '4242-4242' } });
});

test('a hidden field stays hidden in a quarantined body of any shape', async ({ world }) => {
  const { post } = await openAdmin(world);
  await world.producer('sample').send({ request_id: 'r', command: 'tick', input: {} });
  await until(() => world.count('onceward.quarantine'));
  for (const [body, shown] of [
    [JSON.stringify({ input: '{"card":"4242"}' }), '{"input":"[hidden]"}'],
    [JSON.stringify('{"input":{"card":"4242"}}'), '"[hidden]"'],
    ['{"input":{"card":"4242"},"input":{}}', '{"input":{}}'],
    ["{'of': 'a', 'card': '4242'}", "{'of': 'a', 'card [hidden]"],
    ['of=a&card=4242', 'of=a&card [hidden]'],
    ['{"method":"card"}', '{"method":"card"}'],
    ['{ "n": 9007199254740993 }', '{ "n": 9007199254740993 }'],
  ]) {
    await world.sql('update onceward.quarantine set body = $1, size = length($1::bytea)', [Buffer.from(body)]);
    expect((await post('quarantine.list')).body.items[0].body).toBe(shown);
    expect((await post('find', { requestId: 'r' })).body.quarantined[0].body).toBe(shown);
  }
});

test('no line overtakes one of its entity that met an outage', async ({ world }) => {
  const { post } = await openAdmin(world, { work: false });
  const lines = ['a1', 'a2', 'a3', 'b1'].map((id) =>
    JSON.stringify({ request_id: id, command: 'tick', input: { of: id[0], n: 1 } }),
  );
  await world.sql(`
    create function refuse() returns trigger language plpgsql as
      $$ begin raise exception 'disk full' using errcode = '53100'; end $$;
    create trigger refuse before insert on onceward.keys for each row when (new.request_id = 'a2') execute function refuse()`);
  const recorded = async () =>
    (await world.sql('select request_id from onceward.keys order by seq')).map((row) => row.request_id);
  expect((await post('submit', { lines })).status).toBe(503);
  expect((await recorded()).sort()).toEqual(['a1', 'b1']);

  await world.sql('drop trigger refuse on onceward.keys');
  expect((await post('submit', { lines })).body.map(({ outcome }) => outcome)).toEqual([
    'replayed',
    'new',
    'new',
    'replayed',
  ]);
  expect((await recorded()).slice(2)).toEqual(['a2', 'a3']);
});
