import type { Command } from '../../define/definition.js';
import type { Once } from '../../define/once.js';
import { SetupError } from '../../request/errors.js';

type Methods = Exclude<keyof Once, 'db' | 'admin' | 'schedules'>;

/**
 * Gives a `Once` that passes each use on to `current()`. Nest needs a value to inject before the connection can exist,
 * since the connection needs the commands, and their providers may themselves inject `Once`.
 */
export function injectedOnce(current: () => Once, hasCommand: (name: string) => boolean): Once {
  const call =
    (name: Methods) =>
    (...args: unknown[]): unknown =>
      Reflect.apply(current()[name], current(), args);
  const promised =
    (name: Methods) =>
    async (...args: unknown[]): Promise<unknown> =>
      call(name)(...args);
  const sending =
    (name: Methods) =>
    async (command: Command | string, ...args: unknown[]): Promise<unknown> => {
      const once = current();
      // A name may come from a caller, who gets `UNKNOWN_COMMAND`. A definition comes from the app's own code.
      if (typeof command === 'object' && command?.name && !hasCommand(command.name)) {
        throw new SetupError(
          `${command.name} is not a command of this app. Mark its provider with @OnceCommands(), or list it in app.commands.`,
        );
      }
      return Reflect.apply(once[name], once, [command, ...args]);
    };
  const methods: Record<Methods, unknown> = {
    migrate: promised('migrate'),
    submit: sending('submit'),
    execute: sending('execute'),
    reschedule: promised('reschedule'),
    lookup: promised('lookup'),
    follow: call('follow'),
    issueWatchToken: promised('issueWatchToken'),
    sendSignal: promised('sendSignal'),
    guard: promised('guard'),
    issueToken: promised('issueToken'),
    work: promised('work'),
    serve: promised('serve'),
    serveAdmin: promised('serveAdmin'),
    health: promised('health'),
    close: promised('close'),
  };
  // These are not enumerable, so that code which scans providers does not read them before they can be read.
  return Object.defineProperties(methods, {
    db: { get: () => current().db },
    admin: { get: () => current().admin },
    schedules: { get: () => current().schedules },
  }) as Once;
}
