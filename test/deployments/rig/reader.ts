import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Child } from '../../support/child.js';
import { expect, until } from '../../support/index.js';
import { afterThisProcess } from '../../support/leftovers.js';
import { sh } from './project.js';

/** What a page asks of its reader, in order. A `text` block is the output of the commands before it. */
export function actionsOf(page) {
  const actions = [];
  for (const [, prose, language, code] of page.matchAll(/([\s\S]*?)^```(\w+)\n([\s\S]*?)^```/gm)) {
    const path = /Save this as `(.*)`:\s*$/.exec(prose)?.[1];
    if (path) actions.push({ kind: 'save', prose, path, code });
    else if (language === 'sh') actions.push({ kind: code.includes('onceward dev') ? 'start' : 'run', prose, code });
    else if (language === 'text') actions.at(-1).shown = code;
    else throw new Error(`The page does not say what to do with this block:\n${code}`);
  }
  return actions;
}

/** Matches the whole of an output, in which `…` is any text within a line, or any lines if it stands alone. */
function patternOf(shown) {
  const literal = shown.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&');
  return new RegExp(`^${literal.replace(/^…\n/gm, '(.*\n)*').replaceAll('…', '.*')}\n*$`);
}

/** Follows a page in two terminals: one for `onceward dev`, and one for everything else. */
export class Reader {
  /** The page's addresses, and those that `dev` has taken in their place. */
  #addresses = {};
  #saved = new Map();
  dev;

  constructor(world, env) {
    this.world = world;
    this.env = { ...env, PORT: '0' };
  }

  localized(text) {
    return text.replace(/http:\/\/127\.0\.0\.1:\d+/g, (address) => this.#addresses[address] ?? address);
  }

  save({ path, code }) {
    this.#saved.set(path, code);
    writeFileSync(join(this.world.folder, path), this.localized(code));
  }

  async start({ prose, code, shown }) {
    if (prose.includes('Ctrl-C')) await this.pressCtrlC();
    await this.dev?.exited();
    // As in a terminal, npx and what it starts are one process group, which gets the signals.
    const dev = new Child('setsid', ['sh', '-c', code], { cwd: this.world.folder, env: this.env });
    const callOff = afterThisProcess('kill -s KILL -- "-$1"', String(dev.pid));
    this.world.onClose(async () => {
      if (dev.exit === undefined) process.kill(-dev.pid, 'SIGKILL');
      await dev.exited();
      callOff();
    });
    this.dev = dev;
    const ready = await dev.waitForLine(/ is ready at /, { timeoutMs: 90_000 });
    this.#addresses = {
      'http://127.0.0.1:3000': /http:[^,]*/.exec(ready)[0],
      'http://127.0.0.1:3001': /^Dashboard: (.*)/m.exec(dev.output)[1],
    };
    for (const [path, saved] of this.#saved) this.save({ path, code: saved });
    if (shown) expect(`${dev.output}\n`).toMatch(patternOf(this.localized(shown)));
  }

  async pressCtrlC() {
    process.kill(-this.dev.pid, 'SIGINT');
    await this.dev.exited();
    expect(this.dev.output).toContain('INFO: stopped');
  }

  async run({ code, shown }) {
    if (!shown) return void (await sh(this.world.folder, code, this.env));
    const check = async () => {
      const child = new Child('sh', ['-c', `exec 2>&1\n${code}`], { cwd: this.world.folder, env: this.env });
      await child.exited({ timeoutMs: 90_000 }).finally(() => child.kill());
      expect(`${child.output}\n`, code).toMatch(patternOf(shown));
      return true;
    };
    // A person is slower than the worker, so a command that only looks may be repeated.
    await (/^npx onceward status \S+\n$/.test(code) ? until(check, { timeoutMs: 30_000 }) : check());
  }
}
