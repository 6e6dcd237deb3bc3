// The debit workload with a millisecond added to each Postgres round trip.
import pg from 'pg';
import { handlers, transitions } from '../contestants/onceward.js';
import { recipe } from '../contestants/recipe.js';
import { type Contestant, peer } from '../debit/contestant.js';
import { throughput } from '../debit/throughput.js';
import { percentile } from '../harness/pace.js';
import { RATE, rateRatio, type Suite, type Trial } from '../harness/suite.js';

const ADDED = 'Added ms, when idle';

async function roundTripMs(url: string | undefined): Promise<number> {
  const client = new pg.Client(url);
  await client.connect();
  const times: number[] = [];
  while (times.length < 50) {
    const sentAt = performance.now();
    await client.query('select');
    times.push(performance.now() - sentAt);
  }
  await client.end();
  return percentile(times, 0.5);
}

function atADistance(contestant: Contestant): Trial {
  return {
    needs: 'distance',
    async run(stage) {
      if (!stage.distantUrl) throw new Error('There is no slow link.');
      const added = (await roundTripMs(stage.distantUrl)) - (await roundTripMs(stage.databaseUrl));
      return { ...(await throughput(contestant).run(stage)), [ADDED]: added };
    },
  };
}

export const distance: Suite = {
  name: 'distance',
  contestants: {
    recipe: atADistance(recipe),
    handlers: atADistance(handlers),
    transitions: atADistance(transitions),
    'pg-boss-by-hand': atADistance(peer('pg-boss', 'byHand')),
  },
  figures: [RATE, ADDED],
  targets: [rateRatio('transitions', 'recipe'), rateRatio('handlers', 'recipe')],
};
