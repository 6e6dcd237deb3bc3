import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { ROOT } from '../../test/support/programs.js';

interface Helpers {
  onceward: typeof import('../helpers/onceward.js');
  'bare-fastify': typeof import('../helpers/bare-fastify.js');
  throttled: typeof import('../helpers/throttled.js');
  fleet: typeof import('../helpers/fleet.js');
  provider: typeof import('../helpers/provider.js');
  ticking: typeof import('../helpers/ticking.js');
}

type Call<Module> = <Name extends keyof Module>(
  name: Name,
  ...args: Module[Name] extends (...args: infer Args) => unknown ? Args : never
) => Promise<Module[Name] extends (...args: never) => infer Value ? Awaited<Value> : never>;

export interface Helper<Name extends keyof Helpers> {
  /** One call at a time. */
  call: Call<Helpers[Name]>;
  end(): Promise<void>;
  kill(): Promise<void>;
}

/** Starts a file of helpers/ as a second process. If that fails, so does the trial. */
export function startHelper<Name extends keyof Helpers>(file: Name, nodeFlags: string[] = []): Helper<Name> {
  const child = fork(join(ROOT, 'bench/dist/helper-process.js'), [file], {
    execArgv: [...process.execArgv, ...nodeFlags],
  });
  const exit = once(child, 'exit').then(([code, signal]) => {
    if (code !== 0 && !child.killed) throw new Error(`The ${file} process ended with ${signal ?? code}.`);
  });
  return {
    async call(name, ...args) {
      child.send([name, args]);
      return (await once(child, 'message'))[0].value;
    },
    kill() {
      child.kill('SIGKILL');
      return exit;
    },
    end() {
      child.disconnect();
      return exit;
    },
  };
}
