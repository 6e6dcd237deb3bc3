import { Agent, request } from 'node:http';

export interface Reply {
  status: number;
  // biome-ignore lint/suspicious/noExplicitAny: as JSON.parse gives it
  body: any;
}

const agent = new Agent({ keepAlive: true, maxFreeSockets: 64 });

/** JSON in and out, at a fraction of the CPU that `fetch` takes. */
export function post(url: string, body: unknown, timeoutMs: number, headers = {}): Promise<Reply> {
  return new Promise<{ status: number; text: string }>((resolve, reject) => {
    const outgoing = request(url, { method: 'POST', agent, headers, timeout: timeoutMs }, (response) => {
      let text = '';
      response.setEncoding('utf8').on('error', reject);
      response.on('data', (chunk) => (text += chunk));
      response.on('end', () => resolve({ status: response.statusCode ?? 0, text }));
    });
    outgoing.on('timeout', () => outgoing.destroy(new Error('No answer in time.'))).on('error', reject);
    outgoing.setHeader('content-type', 'application/json').end(JSON.stringify(body));
  }).then(({ status, text }) => ({ status, body: JSON.parse(text) }));
}
