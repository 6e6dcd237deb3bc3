import { connectionOf, isKnownTransaction } from '../adapters/orms/connection.js';
import { queryRows } from '../adapters/postgres/sql.js';
import type { OuterTransaction } from '../define/database.js';
import type { Logger } from '../request/log.js';

/** Warns, once, of a `tx` that is no open transaction. Its statements have each committed alone. */
export class OuterTransactionCheck {
  private warned = false;

  constructor(private readonly log: Logger) {}

  /** Call it after `tx` has been used, when a BEGIN that its owner did not await has been answered too. */
  async warnUnlessOpen(tx: OuterTransaction): Promise<void> {
    if (this.warned || (await isOpen(tx)) || this.warned) return;
    this.warned = true;
    this.log.warn(
      { remedy: "Pass your ORM's transaction, or a pg client after BEGIN." },
      'tx is a pool or a client outside a transaction, so this call is not atomic with your own writes',
    );
  }
}

async function isOpen(tx: OuterTransaction): Promise<boolean> {
  if (isKnownTransaction(tx)) return true;
  const connection = connectionOf(tx);
  const status = (connection as { getTransactionStatus?(): string | null }).getTransactionStatus?.();
  if (status) return status !== 'I';
  // A pool cannot tell, and nor can older releases of pg. The two times are equal in a transaction's first statement.
  const text = 'select transaction_timestamp() <> statement_timestamp() as open';
  const [row] = await queryRows<{ open: boolean }>(connection, text).catch(() => []);
  return row?.open !== false;
}
