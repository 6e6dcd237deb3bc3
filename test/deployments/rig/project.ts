import { cpSync, mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { Child } from '../../support/child.js';
import { expect, ROOT } from '../../support/index.js';

const UNTRACKED = ['.git', '.onceward', '.onceward-sandbox', '.tools', 'dist', 'node_modules'];
// npm needs its own settings, and nothing else of the developer's.
const FOR_NPM = /^(HOME|npm_config_(?!.*prefix).*|NODE_EXTRA_CA_CERTS|(https?|no)_proxy)$/i;
export const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => FOR_NPM.test(name)));
/** For an `npm install` that is run as a page gives it, with no flags. */
export const QUICK_NPM = { npm_config_prefer_offline: 'true', npm_config_audit: 'false', npm_config_fund: 'false' };

/** Runs a shell command that must succeed, and gives its output. */
export async function sh(cwd, command, more = {}) {
  const child = new Child('sh', ['-ec', command], { cwd, env: { ...env, ...more } });
  const exit = await child.exited({ timeoutMs: 600_000 }).finally(() => child.kill());
  expect(exit, `${command}\n${child.output}`).toBe(0);
  return child.output;
}

/** What a fresh clone holds. Building there leaves alone the build that the other tests are using. */
export function copyCheckout(to) {
  const filter = (path) => !/\/(node_modules|dist|profiles)$/.test(path);
  for (const name of readdirSync(ROOT).filter((each) => !UNTRACKED.includes(each))) {
    cpSync(join(ROOT, name), join(to, name), { recursive: true, filter });
  }
  return to;
}

export async function emptyProject(folder, type) {
  mkdirSync(folder);
  await sh(folder, `npm init --yes && npm pkg set type=${type}`);
  return folder;
}
