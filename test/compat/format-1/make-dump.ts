// How dump.sql was made, by the code of its own release. A later format gets a folder of its own.
import { writeFileSync } from 'node:fs';
import { inDoubt } from 'onceward';
import { openReceiver, secret } from '../../events/receiver.js';
import { Postgres } from '../../support/postgres.js';
import { until } from '../../support/until.js';
import { World } from '../../support/world.js';
import { dump } from '../database.js';
import { formatOneApp, postOrder, TABLES } from './app.js';

const postgres = await Postgres.start();
const world = new World();
await world.open(postgres.url);
await world.sql(TABLES);
const receiver = await openReceiver(world, () => 500);
const charge = ({ request }) =>
  request.requestId === 'running' ? new Promise(() => {}) : Promise.reject('Timed out.');
const open = (options = {}) => world.connect(formatOneApp({ sink: { url: receiver.url, secret }, charge, ...options }));
const as = (requestId, more = {}) => ({ requestId, scope: 'acme', ...more });

const forgetful = await open({ resultMs: 1000 });
await forgetful.execute('debit', { amount: 5000 }, as('expired'));
await until(() => forgetful.admin.purge().then(async () => (await world.count('onceward.finished')) === 0));
await forgetful.close();

const once = await open();
await once.submit('note', 'too long now', as('unhandled'));
const strict = await open({ strict: true });
await strict.execute('note', 'too long now', as('unhandled'));
await (await open({ broken: true })).execute('note', 'failed', as('exhausted'));

const worker = await once.work();
await once.execute('debit', { amount: 100 }, as('succeeded'));
await once.execute('debit', { amount: 5000 }, as('rejected'));
await once.lookup((await once.execute('note', 'é\0😀', as('parent'))).result.child, { scope: 'acme', waitMs: 9000 });
await once.execute('pay', { keyed: false, amount: 30 }, as('in-doubt'));
await once.submit('debit', { amount: 2 }, as('cancelled', { runAt: new Date('2200-01-01T00:00:00Z') }));
await once.admin.cancel('cancelled', { scope: 'acme', actor: 'operator', note: 'Not wanted' });
await once.submit('debit', { amount: 3 }, as('delayed', { runAt: new Date('2200-01-01T00:00:00Z') }));
await once.guard(as('guarded', { input: { to: 'a' } }), () => 'sent');
await once.guard(as('guard-in-doubt'), () => Promise.reject(inDoubt())).catch(() => undefined);
await postOrder(once, { order: 7 });
await world
  .producer('one')
  .send({ request_id: 'quarantined', scope: 'acme', command: 'debit', input: { amount: 'x' } });
await until(async () => (await world.count('onceward.quarantine')) && receiver.offered.length > 0);
await worker.stop();

// With no worker, `execute` runs its own line and nothing else.
void once.execute('pay', { keyed: true, amount: 40 }, as('running'));
await until(async () => (await world.count(`onceward.steps where state = 'in_doubt'`)) === 2);
await once.submit('debit', { amount: 10 }, as('queued-1'));
await once.submit('debit', { amount: 20 }, as('queued-2'));
await world.sql(`update onceward.workers set name = 'worker'`);

writeFileSync(new URL('dump.sql', import.meta.url), dump(world.databaseUrl));
await world.close();
await postgres.close();
process.exit();
