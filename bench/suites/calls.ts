// One worker, on its default pool, keeps many slow calls in flight.
import { callFirst, workflow } from '../contestants/commands.js';
import { onceward } from '../contestants/onceward.js';
import { Books } from '../debit/books.js';
import { startHelper } from '../harness/helper.js';
import { HttpClient } from '../harness/http-client.js';
import { type Figures, RATE, type Stage, type Suite } from '../harness/suite.js';

const CALL_MS = 1000;
const IN_FLIGHT = 'Most calls in flight';
const CONNECTIONS = `select count(*)::int from pg_stat_activity
  where datname = current_database() and backend_type = 'client backend' and pid <> pg_backend_pid()`;

async function run(define: typeof workflow, stage: Stage): Promise<Figures> {
  const books = await Books.open(stage);
  const provider = startHelper('provider');
  const client = new HttpClient(await provider.call('serve', CALL_MS));
  const charge = async (requestId: string): Promise<number> =>
    Number((await client.post('/charges', requestId, {})).body);
  const { submit, close } = await onceward(define(charge))(stage);
  const [warmUpSize, size] = [books.scaled(1000), books.scaled(8000)];
  await books.time(submit, books.issue(warmUpSize));
  const rate = await books.time(submit, books.issue(size));
  // The pool has had no time to close what it opened.
  const connections = (await books.sql.query(CONNECTIONS)).rows[0].count;
  await close();
  client.close();
  const { peak, charges } = await provider.call('tally');
  if (charges !== warmUpSize + size) throw new Error(`The provider has ${charges} charges of ${warmUpSize + size}.`);
  await Promise.all([provider.end(), books.close()]);
  return { [IN_FLIGHT]: peak, 'Postgres connections': connections, [RATE]: rate };
}

export const calls: Suite = {
  name: 'calls',
  contestants: {
    'call-first': { run: (stage) => run(callFirst, stage), long: true },
    'reserve-first': { run: (stage) => run(workflow, stage), long: true },
  },
  targets: ['call-first', 'reserve-first'].map((name) => ({ of: [name, IN_FLIGHT], atLeast: 1000 })),
};
