import { connectTo, startWorking, submitTo } from '../contestants/onceward.js';
import { Books } from '../debit/books.js';
import type { Debit } from '../debit/workload.js';
import { rateOf, sendAll } from '../harness/pace.js';
import type { Figures, Stage, Suite } from '../harness/suite.js';
import { watchWrites } from '../onceward-schema.js';

const [NEW, FIRST, AGAIN, WRITTEN] = ['New/s', 'First duplicates/s', 'Later duplicates/s', 'Rows written'];

async function run(stage: Stage): Promise<Figures> {
  const books = await Books.open(stage);
  const once = await connectTo(stage);
  const { submit, close } = await startWorking(once);
  const send = submitTo(once);
  const replay = async (debit: Debit): Promise<void> => {
    const { replayed, status } = await send(debit);
    if (!replayed || status !== 'succeeded') throw new Error(`A duplicate was answered as ${status}, or as new.`);
  };
  const size = await books.warmUp(submit);
  const early = books.issue(Math.ceil(size / 8));
  await books.time(submit, early, early);
  await sendAll([...early, ...early], replay);

  const debits = books.issue(size);
  const fresh = await books.time(submit, debits, debits);
  const countWritten = await watchWrites(books.sql);
  // The first duplicate of a request is answered from Postgres, and later ones from the cache.
  const storms = { [FIRST]: await rateOf(debits, replay), [AGAIN]: await rateOf(debits, replay) };
  await close();
  const written = await countWritten();
  await books.close();
  return { [NEW]: fresh, ...storms, [WRITTEN]: written };
}

export const duplicates: Suite = {
  name: 'duplicates',
  contestants: { transitions: { run } },
  targets: [
    { of: ['transitions', FIRST], over: ['transitions', NEW], atLeast: 2 },
    { of: ['transitions', AGAIN], over: ['transitions', NEW], atLeast: 2 },
    { of: ['transitions', WRITTEN], atMost: 0 },
  ],
};
