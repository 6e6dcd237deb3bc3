-- oldest-code: 1
-- outside-transaction

-- The requests that wait for each throttle, by scope and command, oldest first.
create index concurrently if not exists pending_throttled
  on onceward.pending ((app || ' ' || throttled_by || ' ' || scope || chr(10) || command), seq)
  where throttled_by is not null;
