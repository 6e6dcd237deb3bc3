import { spawnSync } from 'node:child_process';
import { copyFileSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './programs.js';

const REQUIREMENTS = join(ROOT, 'examples/producers/requirements.txt');
const VENV = join(ROOT, '.tools/python');
// Written last, so that an interrupted or outdated install is done again.
const INSTALLED = join(VENV, 'requirements.txt');

export const PYTHON = join(VENV, 'bin/python');

/** What to tell someone who cannot run the Python producers, or `undefined` if all is there. */
export function lackingPython(): string | undefined {
  const whole = existsSync(PYTHON) && existsSync(INSTALLED);
  if (whole && readFileSync(INSTALLED).equals(readFileSync(REQUIREMENTS))) return undefined;
  return 'The Python packages are missing. They need Python 3.10 or later: run "sudo apt-get install python3-venv".';
}

/** Installs the producers' packages from PyPI, if Python is there. */
export function installPython(): void {
  if (!lackingPython()) return;
  const run = (program: string, ...args: string[]): boolean =>
    spawnSync(program, args, { stdio: ['ignore', 'ignore', 'inherit'], timeout: 300_000 }).status === 0;
  console.error(`Installing the Python producers' packages into ${VENV}`);
  const pip = ['-m', 'pip', 'install', '-q', '--disable-pip-version-check', '-r', REQUIREMENTS];
  if (run('python3', '-m', 'venv', '--clear', VENV) && run(PYTHON, ...pip)) copyFileSync(REQUIREMENTS, INSTALLED);
}
