import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

// `effects` has no unique key, so a second effect shows as a second row.
const TABLES = `
  create table effects (request_id text, step text, build text, number serial);
  create table runs (request_id text, now timestamptz);
  create table faults (request_id text, point text, kind text);
  create table counters (id text primary key, status text not null, count integer not null, version integer not null);
  insert into counters values ('shared', 'open', 0, 0)`;

/** A client of one running API. */
class Api {
  constructor(readonly url) {}

  async #fetch(path, init) {
    const response = await fetch(this.url + path, init);
    const body = await response.json();
    if (body.request) return body.request;
    if (!response.ok) throw new Error(`${path} answered ${response.status}: ${JSON.stringify(body)}`);
    return body;
  }

  post(path, body, headers = {}) {
    const init = { method: 'POST', headers: { 'content-type': 'application/json', ...headers } };
    return this.#fetch(path, { ...init, body: JSON.stringify(body) });
  }

  send(command, requestId, input = {}, waitSeconds = 0) {
    const headers = { 'idempotency-key': requestId, prefer: `wait=${waitSeconds}` };
    return this.post(`/v1/commands/${command}`, input, headers);
  }

  lookup(requestId) {
    return this.#fetch(`/v1/requests/${requestId}`);
  }

  /** Calls a method of `once.admin`, such as `redrive` or `quarantine.list`. */
  admin(method, ...args) {
    return this.post('/admin', { method, args });
  }
}

/** The processes of both builds on one world's database and Redis, and the webhook that gets their events. */
export class Deployment {
  /** The webhook refuses every event until this is set. */
  takesEvents = false;
  readonly events = [];
  #sinkUrl;

  constructor(
    readonly world,
    readonly builds,
  ) {}

  static async open(world, builds) {
    const deployment = new Deployment(world, builds);
    await world.sql(TABLES);
    await deployment.#startSink();
    return deployment;
  }

  async #startSink() {
    const server = createServer(async (request, response) => {
      const event = await json(request).catch(() => undefined);
      if (event && this.takesEvents) this.events.push(event);
      response.writeHead(this.takesEvents ? 204 : 503).end();
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    this.world.onClose(() => server.close().closeAllConnections());
    this.#sinkUrl = `http://127.0.0.1:${server.address().port}`;
  }

  /** Starts a verb of the `released` or the `current` command line, and does not wait. */
  start(build, verb, env) {
    const { main, app } = this.builds[build];
    return this.world.run(process.execPath, [main, verb, app], { BUILD: build, SINK_URL: this.#sinkUrl, ...env });
  }

  async migrate(build) {
    const child = this.start(build, 'migrate');
    if ((await child.exited()) !== 0) throw new Error(child.describe());
  }

  serve(build) {
    return this.apiOf(this.start(build, 'serve'));
  }

  async apiOf(child) {
    const line = await child.waitForLine(/"msg":"listening"/);
    return new Api(JSON.parse(line).url);
  }

  async work(build, env) {
    const worker = this.start(build, 'work', env);
    await worker.waitForLine(/"msg":"worker started"/);
    return worker;
  }

  /** The steps that have taken effect for each request, in order. */
  async effects() {
    const rows = await this.world.sql(
      'select request_id, array_agg(step order by number) steps from effects group by 1',
    );
    return Object.fromEntries(rows.map((row) => [row.request_id, row.steps]));
  }
}
