import type { Health, Worker } from '../app/once.js';
import { within } from '../flow/deadline.js';
import type { Pipeline } from '../pipeline/pipeline.js';
import { keepPresent } from './presence.js';
import { Receiver } from './receiver.js';
import { Sweeper } from './sweeper.js';

// On top of the drain, for acknowledging deliveries and handing work back.
const WIND_DOWN_MS = 4000;

export async function startWorker(pipeline: Pipeline, drainMs: number, health: () => Promise<Health>): Promise<Worker> {
  const { app, postgres, transport, log, scheduler, settler, admitter, publisher } = pipeline;
  const stopping = new AbortController();
  const receiver = new Receiver(app, admitter, scheduler, stopping.signal, log);
  const sweeper = new Sweeper(app, postgres, scheduler, log);

  scheduler.working = true;
  publisher.handOff = ({ line, command }) => scheduler.offer(line, command);
  settler.onDue = sweeper.sweepWithin;
  const consumer = await transport?.consume(receiver.receive);
  const loops = [sweeper.run(stopping.signal), keepPresent(app, postgres, settler, log, stopping.signal)];
  log.info({ app: app.name, commands: app.commands.size }, 'worker started');

  const stop = async (): Promise<void> => {
    stopping.abort();
    publisher.handOff = undefined;
    settler.onDue = undefined;
    const ending = Promise.all([scheduler.drain(drainMs), consumer?.close(), ...loops]);
    // With Postgres stalled, nothing can be handed back. Due times cover it.
    await within(drainMs + WIND_DOWN_MS, 'Stopping', ending).catch(() => undefined);
    log.info({ app: app.name }, 'worker stopped');
  };
  let stopped: Promise<void> | undefined;
  return {
    async health() {
      const own = stopped ? 'The worker is stopping.' : consumer?.problem();
      const problems = [...(await health()).problems, ...(own ? [own] : [])];
      return { ready: problems.length === 0, problems };
    },
    stop() {
      stopped ??= stop();
      return stopped;
    },
  };
}
