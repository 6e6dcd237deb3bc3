// How dump.sql was made, by the code of its own release. A later format gets a folder of its own.
import { writeFileSync } from 'node:fs';
import { openReceiver, secret } from '../../events/receiver.js';
import { Postgres } from '../../support/postgres.js';
import { until } from '../../support/until.js';
import { World } from '../../support/world.js';
import { dump } from '../database.js';
import { FAR, formatTwoApp, note, TABLES, waiter } from './app.js';

const postgres = await Postgres.start();
const world = new World();
await world.open(postgres.url);
await world.sql(TABLES);
const receiver = await openReceiver(world, () => 500);
const once = await world.connect(formatTwoApp({ url: receiver.url, secret }, { broken: true }), { redis: null });
const scope = 'acme';
const as = (requestId, more = {}) => ({ requestId, scope, ...more });
const operator = { actor: 'operator', note: 'For the dump' };

const worker = await once.work();
await once.sendSignal(waiter, 'go', 1, as('done'));
await once.execute(waiter, 'signal', as('done'));
await once.submit(note, 'b', as('late-child', { runAt: FAR }));
const waits = { asleep: 'time', listening: 'signal', signalled: 'signal', parent: 'children' };
for (const [id, input] of Object.entries(waits)) await once.submit(waiter, input, as(id));
await until(async () => (await world.count('onceward.pending where suspended_on is not null')) === 4);
await once.lookup('early-child', { scope, waitMs: 9000 });
await once.execute('fragile', 'redriven', as('redriven'));
await once.schedules.put({
  name: 'put',
  scope,
  cron: '0 0 29 2 *',
  timeZone: 'Europe/Berlin',
  command: note,
  input: 'tick',
});
await once.lookup((await once.admin.schedules.fire('put', { scope })).requestId, { scope, waitMs: 9000 });
await once.admin.pause({ command: 'note', scope: 'paused', ...operator });
await once.submit(note, 'held', { requestId: 'held', scope: 'paused' });
await once.submit('latest', 'first', as('superseded', { runAt: FAR }));
await once.submit('latest', 'second', as('being-superseded', { runAt: FAR }));
await once.execute('limited', 'first', as('had-its-turn'));
await once.submit('limited', 'throttled', as('throttled'));
await until(() => world.count('onceward.pending where throttled_by is not null'));
await worker.stop();

const target = { action: 'redrive', filter: {} };
await once.admin.bulk.run({ ...target, id: 'bulk', asOf: (await once.admin.bulk.preview(target)).asOf, ...operator });
await once.sendSignal(waiter, 'go', 3, as('not-yet-sent'));
// What commits with a caller's transaction is left for a worker to act on.
const tx = await world.session();
await tx.query('begin');
await once.sendSignal(waiter, 'go', 2, as('signalled', { signalId: 'first', tx }));
await once.submit('latest', 'third', as('latest', { tx }));
await tx.query('commit');
await world.sql(
  `update onceward.workers set name = 'worker'; insert into onceward.holders (app, holder) values ('two', '0000dead')`,
);

const text = dump(world.databaseUrl);
const empty = [...text.matchAll(/^COPY (\S+) .*\n\\\.$/gm)].map(([, table]) => table);
console.log(`Tables with no row: ${empty.join(', ')}`);
writeFileSync(new URL('dump.sql', import.meta.url), text);
await world.close();
await postgres.close();
process.exit();
