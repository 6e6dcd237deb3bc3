import pg from 'pg';

/** The app's own connections. A transaction that a fault has cut off must not keep a signal's id locked. */
export const pool = new pg.Pool({
  connectionString: process.env.DATABASE_URL,
  max: 4,
  connectionTimeoutMillis: 3000,
  query_timeout: 3000,
  idle_in_transaction_session_timeout: 2000,
});
pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}));
