// No command's name has a colon, so no worker ever takes a guard for one of its own.
const GUARD_PREFIX = 'guard:';

export function guardCommand(name: string): string {
  return GUARD_PREFIX + name;
}

export function isGuard({ command }: { command: string }): boolean {
  return command.startsWith(GUARD_PREFIX);
}
