import { connect, type Socket } from 'node:net';

export interface Answer {
  status: number;
  body: string;
}

/**
 * HTTP/1.1 on kept-alive connections, one request at a time on each. Node's own client costs more CPU than
 * a bare route does, and on a shared machine it would narrow every ratio.
 */
export class HttpClient {
  private readonly url: URL;
  private readonly idle = new Set<Socket>();

  constructor(url: string) {
    this.url = new URL(url);
  }

  get(path: string): Promise<Answer> {
    return this.exchange(`GET ${path} HTTP/1.1\r\nhost: ${this.url.host}\r\n\r\n`);
  }

  post(path: string, key: string, input: unknown): Promise<Answer> {
    const body = JSON.stringify(input);
    const content = `content-type: application/json\r\ncontent-length: ${Buffer.byteLength(body)}`;
    return this.exchange(
      `POST ${path} HTTP/1.1\r\nhost: ${this.url.host}\r\nidempotency-key: ${key}\r\n${content}\r\n\r\n${body}`,
    );
  }

  close(): void {
    for (const socket of this.idle) socket.destroy();
  }

  private open(): Socket {
    const socket = connect({ host: this.url.hostname, port: Number(this.url.port), noDelay: true });
    // An error is followed by a close, which fails the request.
    socket.on('error', () => {}).on('close', () => this.idle.delete(socket));
    return socket.setEncoding('latin1');
  }

  private exchange(request: string): Promise<Answer> {
    const socket = this.idle.values().next().value ?? this.open();
    this.idle.delete(socket);
    return new Promise((resolve, reject) => {
      let text = '';
      const onClose = (): void => reject(new Error('The connection closed before its answer.'));
      const onData = (chunk: string): void => {
        text += chunk;
        const bodyAt = text.indexOf('\r\n\r\n') + 4;
        if (bodyAt < 4) return;
        const length = /^content-length: (\d+)/im.exec(text)?.[1];
        if (length === undefined) return void reject(new Error('An answer had no Content-Length.'));
        if (text.length < bodyAt + Number(length)) return;
        socket.off('data', onData).off('close', onClose);
        if (/^connection: close/im.test(text)) socket.destroy();
        else this.idle.add(socket);
        resolve({ status: Number(text.slice(9, 12)), body: text.slice(bodyAt) });
      };
      socket.on('data', onData).on('close', onClose).write(request);
    });
  }
}
