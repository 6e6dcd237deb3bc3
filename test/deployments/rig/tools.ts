import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { condaPrefix, findOnPath } from '../../support/programs.js';

/** The folder that holds one major version of a program, installed from conda-forge if need be. */
export function condaFolder(name: string, major: number, program = name): string {
  const prefix = condaPrefix(`${name}-${major}`);
  if (!existsSync(join(prefix, 'bin', program))) {
    const installer = findOnPath('micromamba') ?? findOnPath('conda');
    if (!installer) throw new Error(`${name} ${major} is missing. Put micromamba or conda on the PATH.`);
    const args = ['create', '-qy', '-p', prefix, '--override-channels', '-c', 'conda-forge', `${name}=${major}`];
    execFileSync(installer, args, { stdio: ['ignore', 'ignore', 'inherit'], timeout: 600_000 });
  }
  return join(prefix, 'bin');
}

export function postgresFolder(major: number): string {
  const debian = `/usr/lib/postgresql/${major}/bin`;
  return existsSync(join(debian, 'initdb')) ? debian : condaFolder('postgresql', major, 'initdb');
}

export function nodeProgram(major: number): string {
  return process.version.startsWith(`v${major}.`)
    ? process.execPath
    : join(condaFolder('nodejs', major, 'node'), 'node');
}

/** An installed daemon, or else Debian's, unpacked with its libraries. That needs no root and starts no service. */
export function debianDaemon(name: string) {
  const installed = findOnPath(name) ?? [join('/usr/sbin', name)].find(existsSync);
  if (installed) return { program: installed, env: {} };
  const prefix = condaPrefix(name);
  const program = join(prefix, 'usr/sbin', name);
  if (!existsSync(program)) unpack(name, prefix);
  const libraries = readdirSync(join(prefix, 'usr/lib')).map((folder) => join(prefix, 'usr/lib', folder));
  return { program, env: { LD_LIBRARY_PATH: libraries.join(':') } };
}

function unpack(name: string, prefix: string) {
  if (!findOnPath('apt-get')) throw new Error(`${name} is missing. Put it on the PATH.`);
  mkdirSync(join(prefix, 'usr/lib'), { recursive: true });
  const run = (program: string, ...args: string[]) =>
    execFileSync(program, args, { cwd: prefix, encoding: 'utf8', stdio: 'pipe', timeout: 600_000 });
  const plan = run('apt-get', 'install', '--simulate', '--no-install-recommends', name);
  // The daemon comes last, since it is taken as the sign that all is there.
  for (const part of [...(plan.match(/(?<=^Inst )lib\S+/gm) ?? []), name]) {
    run('apt-get', 'download', part);
    for (const file of readdirSync(prefix).filter((each) => each.endsWith('.deb'))) {
      run('dpkg-deb', '--extract', file, '.');
      rmSync(join(prefix, file));
    }
  }
}

export function versionOf(program: string, env = {}): string {
  return execFileSync(program, ['--version'], { encoding: 'utf8', env }).split('\n')[0] ?? '';
}
