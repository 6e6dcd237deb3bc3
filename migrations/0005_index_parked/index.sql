-- oldest-code: 1
-- outside-transaction

-- Parked requests are counted exactly at every scrape. In pending_due they lie among all those that wait for a throttle.
create index concurrently if not exists pending_parked on onceward.pending (app, seq) where status = 'parked';
