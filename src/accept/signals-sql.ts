import type { Queryable } from '../adapters/postgres/driver.js';
import { inBothForms } from '../adapters/postgres/functions.js';
import { queryRows } from '../adapters/postgres/sql.js';
import type { Identity } from '../request/identity.js';
import { keyOf } from '../results/distributed-sql.js';

/** The most signals that may wait for one request without having been taken. */
export const MAX_WAITING_SIGNALS = 1000;

export interface NewSignal extends Identity {
  signalId: string;
  command: string;
  name: string;
  /** Canonical JSON. */
  value: string;
}

export interface StoredSignal {
  result: 'stored' | 'replayed' | 'reused' | 'other-command' | 'too-many';
  late: boolean;
}

/** Stores a signal with a notice. It takes no lock on the request, so a caller's long transaction holds up no workflow. */
export const sendSignalFunction = inBothForms(
  'send_signal',
  (distributed) => `(_app text, _scope text, _id text, _signal_id text, _command text, _name text, _value text,
  out result text, out late boolean) language plpgsql as $$
declare
  _request record;
  _is_full boolean;
begin
  select seq, command into _request
  from ${distributed ? keyOf('_app', '_scope', '_id') : 'onceward.keys'} where (app, request_id, scope) = (_app, _id, _scope);
  late := found and not exists (select from onceward.pending where seq = _request.seq);
  if _request.command <> _command then result := 'other-command'; return; end if;

  select count(*) >= ${MAX_WAITING_SIGNALS} into _is_full from onceward.signals
  where (app, request_id, scope) = (_app, _id, _scope) and consumed_by is null;
  insert into onceward.signals (app, scope, request_id, signal_id, command, name, value)
  select _app, _scope, _id, _signal_id, _command, _name, _value where not _is_full on conflict do nothing;
  if found then
    insert into onceward.notices (app, scope, request_id) select _app, _scope, _id where not late;
    result := 'stored';
    return;
  end if;
  select case when (command, name, value) = (_command, _name, _value) then 'replayed' else 'reused' end into result
  from onceward.signals where (app, request_id, scope, signal_id) = (_app, _id, _scope, _signal_id);
  result := coalesce(result, 'too-many');
end
$$`,
);

export async function insertSignal(on: Queryable, app: string, signal: NewSignal): Promise<StoredSignal> {
  const { scope, requestId, signalId, command, name, value } = signal;
  const text = `select * from ${sendSignalFunction.name}($1, $2, $3, $4, $5, $6, $7)`;
  return (
    await queryRows<StoredSignal>(on, text, [app, scope, requestId, signalId, command, name, value])
  )[0] as StoredSignal;
}
