import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inject } from 'vitest';
import { ROOT } from '../../support/programs.js';
import { until } from '../../support/until.js';
import { copyCheckout, sh } from './project.js';

/** The path of what `npm pack` makes of a fresh clone. The first test of a run to ask packs it, and the others wait. */
export async function packedTarball() {
  const folder = inject('packFolder');
  const [checkout, outcome] = [join(folder, 'checkout'), join(folder, 'outcome')];
  if (claim(checkout)) {
    const packed = pack(checkout).then(() => 'packed', String);
    writeFileSync(outcome, await packed);
  }
  const said = await until(() => existsSync(outcome) && readFileSync(outcome, 'utf8'), { timeoutMs: 300_000 });
  if (said !== 'packed') throw new Error(`npm pack failed. ${said}`);
  return join(checkout, `onceward-${JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8')).version}.tgz`);
}

/** Of several processes that make one folder, exactly one succeeds. */
function claim(folder) {
  try {
    mkdirSync(folder);
    return true;
  } catch (error) {
    if (error.code === 'EEXIST') return false;
    throw error;
  }
}

async function pack(checkout) {
  copyCheckout(checkout);
  symlinkSync(join(ROOT, 'node_modules'), join(checkout, 'node_modules'));
  await sh(checkout, 'npm pack');
}
