import { hash } from 'node:crypto';
import type { Client, ClientConfig } from 'pg';
import type { Channel } from '../../flow/channel.js';
import type { Logger } from '../../request/log.js';
import { FailureStreak } from '../../telemetry/failure-streak.js';
import { clientLike } from './direct-connection.js';
import type { Queryable } from './driver.js';
import { queryRows } from './sql.js';

/** LISTEN and NOTIFY, for an app without Redis. A message is sent after the commit, because NOTIFY serialises commits. */
export class NotifyChannel implements Channel {
  private readonly name: string;
  private listener: Client | undefined;
  private closed = false;
  private readonly streak: FailureStreak;

  constructor(
    private readonly postgres: Queryable,
    private readonly config: ClientConfig,
    app: string,
    log: Logger,
  ) {
    this.streak = new FailureStreak(log, {
      loop: 'channel',
      warning: 'cannot use LISTEN and NOTIFY, so callers who wait hear of results up to a second later',
      pause: { baseMs: 1000, maxMs: 10_000 },
    });
    this.name = `onceward_${hash('sha256', app).slice(0, 16)}`;
  }

  async send(message: string): Promise<void> {
    if (this.streak.pauseLeftMs('send') > 0) return;
    await queryRows(this.postgres, 'select pg_notify($1, $2)', [this.name, message]).then(
      () => this.streak.succeeded('send'),
      (error: unknown) => this.streak.failed(error, { key: 'send' }),
    );
  }

  listen(onMessage: (message: string) => void, onGap: () => void): void {
    if (this.closed) return;
    const client = clientLike(this.config);
    this.listener = client;
    let fault: unknown;
    client.on('error', (error) => {
      fault ??= error;
    });
    client.on('notification', ({ payload }) => onMessage(payload ?? ''));
    client.once('end', () => {
      if (this.closed) return;
      const pauseMs = this.streak.failed(fault ?? 'The connection ended.');
      setTimeout(() => this.listen(onMessage, onGap), pauseMs).unref();
    });
    client
      .connect()
      .then(() => client.query(`listen ${this.name}`))
      .then(
        () => {
          this.streak.succeeded();
          onGap();
        },
        (error: unknown) => {
          fault ??= error;
          client.connection.stream.destroy();
        },
      );
  }

  close(): void {
    this.closed = true;
    this.listener?.connection.stream.destroy();
  }
}
