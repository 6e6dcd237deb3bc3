/** SQL for an array of the commands that have pending rows. It steps from one to the next in the index `pending_due`. */
export function pendingCommands(app: string): string {
  return `array(
    with recursive present (name) as (
      select min(command) from onceward.pending where app = ${app}
      union all
      select (select min(command) from onceward.pending where app = ${app} and command > name)
      from present where name is not null)
    select name from present where name is not null)`;
}

// The sweeper never puts a ready request off for more than an hour, so the index can pass over all later sleepers.
export const HORIZON = `now() + interval '61 min'`;
export const IS_READY = `status = 'queued' and ready_at <= now()`;
