/** What the table `pauses` holds in place of a command or a scope, for a pause that covers all of them. */
export const ANY_COMMAND = '';
export const ANY_SCOPE = '\n';

/** SQL that is true while the requests of a command in a scope are paused. It takes three expressions. */
export function isPaused(app: string, command: string, scope: string): string {
  return `exists (
    select from onceward.pauses pause
    where pause.app = ${app} and pause.command in (${command}, '') and pause.scope in (${scope}, chr(10)))`;
}
