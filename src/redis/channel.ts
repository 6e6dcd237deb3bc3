import type { Redis } from 'ioredis';
import type { Channel } from '../flow/channel.js';
import { keyPrefix, type RedisLink } from './link.js';

export class RedisChannel implements Channel {
  private readonly name: string;
  private subscriber: Redis | undefined;

  constructor(
    private readonly link: RedisLink,
    app: string,
  ) {
    this.name = `${keyPrefix(app)}:settled`;
  }

  async send(message: string): Promise<void> {
    await this.link.attempt((client) => client.publish(this.name, message));
  }

  listen(onMessage: (message: string) => void, onGap: () => void): void {
    const subscriber = this.link.open({ autoResubscribe: false });
    this.subscriber = subscriber;
    subscriber.on('message', (_channel, message) => onMessage(message));
    subscriber.on('ready', () => subscriber.subscribe(this.name).then(onGap, () => undefined));
  }

  close(): void {
    this.subscriber?.disconnect();
  }
}
