import type { App } from '../define/app.js';
import type { Example } from '../define/examples.js';
import { commandPath, requestPath } from '../http/paths.js';
import { shellWord } from './terminal.js';

const WAIT = 'Prefer: wait=10';

function curlArguments(example: Example, url: string, earlier: readonly Example[]): string[] {
  // Without -g, curl reads brackets in a URL as a range.
  const target = (path: string): string[] => (/[[\]{}]/.test(url + path) ? ['-g', url + path] : [url + path]);
  if ('get' in example) return target(example.get);
  if ('lookup' in example) return target(requestPath(example.lookup));
  const { send, requestId, input } = example;
  const key = /^[" ]| $/.test(requestId) ? JSON.stringify(requestId) : requestId;
  // Only a header tells a replay from the first answer, so curl is asked to print the headers of a replay.
  const isReplay = earlier.some((other) => 'send' in other && other.requestId === requestId);
  return [
    ...(isReplay ? ['-i'] : []),
    ...target(commandPath(send.name)),
    ...['-H', `Idempotency-Key: ${key}`, '-H', WAIT, '-d', JSON.stringify(input ?? null)],
  ];
}

/** What `dev` prints once it is up: the app's examples, as lines for a POSIX shell. */
export function devBanner({ name, examples, schedules }: App, url: string, adminUrl: string, secured: boolean): string {
  // The key itself stays off the screen.
  const credentials = secured ? ' -H "Authorization: Bearer $API_KEY"' : '';
  const steps = examples.map((example, index) => {
    const words = curlArguments(example, url, examples.slice(0, index)).map(shellWord);
    return `# ${example.title.replace(/\s+/g, ' ')}\ncurl -sS -w '\\n' ${words.join(' ')}${credentials}\n\n`;
  });
  const invitation = `Try it from another terminal${secured ? ', with API_KEY set to one of your keys' : ''}:\n\n`;
  const ready = `${name} is ready at ${url}, and described at ${url}/openapi.json. Ctrl-C stops it.\n\n`;
  const firing = schedules.length > 0 ? `Fire a schedule now: ${adminUrl}/#/schedules\n` : '';
  return `\n${steps.length > 0 ? invitation : ''}${steps.join('')}Dashboard: ${adminUrl}\n${firing}${ready}`;
}
