-- oldest-code: 1
-- outside-transaction

-- Lets the sweeper step from one scope to the next, past any backlog. The key is an expression, so that no other
-- statement is ever planned on it.
create index concurrently if not exists pending_by_scope
  on onceward.pending ((app || ' ' || command || ' ' || scope), due_at, seq) where due_at is not null;
