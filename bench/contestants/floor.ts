// The least that Postgres must do: one set-based statement for each batch, with no queue, lock or result.
import pg from 'pg';
import { Batcher } from '../../src/flow/batcher.js';
import type { Contestant } from '../debit/contestant.js';
import { APPLY_DEBITS, columnsOf, SENT } from '../debit/statements.js';
import type { Debit } from '../debit/workload.js';

const APPLY_NEW = `
  with sent as (select distinct * from (${SENT}) repeated),
  claimed as (insert into processed select request_id from sent on conflict do nothing returning request_id),
  debits as (select * from sent where request_id in (table claimed)),
  ${APPLY_DEBITS}`;

export const floor: Contestant = async ({ databaseUrl }) => {
  const client = new pg.Client(databaseUrl);
  await client.connect();
  await client.query('create table processed (request_id text collate "C" primary key)');
  const batches = new Batcher<Debit, undefined>({ limit: 500 }, async (debits) => {
    await client.query(APPLY_NEW, columnsOf(debits));
    return [];
  });
  return { submit: (debit) => batches.add(debit), close: () => client.end() };
};
