/** What Onceward needs of an ORM's transaction, or of its client outside one. */
export interface OrmClient {
  /** Whether the ORM says that this is a transaction. A client that has joined a handler's does not know it. */
  readonly isTransaction: boolean;
  /** Runs a statement with the placeholders `$1`, `$2` and so on. It throws what `driverError` or `finishedError` make. */
  run(text: string, values: (string | null)[]): Promise<unknown[]>;
}
