import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { ROOT } from '../programs.js';

const SCHEMA = join(ROOT, 'test/support/prisma/schema.prisma');
const require = createRequire(join(ROOT, 'package.json'));

/** The tables of `schema.prisma`. */
export const PRISMA_TABLES = `
  create table accounts (id text primary key, balance int not null);
  create table entries (id text primary key, account_id text references accounts)`;

/** The folder of the client for a schema. It is generated once for each text of the schema and release of Prisma. */
export function generatedPrisma(schema = SCHEMA): string {
  const { version } = require('@prisma/client/package.json');
  const digest = createHash('sha256').update(readFileSync(schema)).digest('hex').slice(0, 12);
  const folder = join(ROOT, '.tools', `prisma-${version}-${digest}`);
  if (existsSync(folder)) return folder;
  // Several test files may ask at once, so each generates apart and the first to finish wins.
  const draft = `${folder}.${process.pid}`;
  execFileSync(join(ROOT, 'node_modules/.bin/prisma'), ['generate', '--schema', schema], {
    env: { ...process.env, PRISMA_OUTPUT: draft, CHECKPOINT_DISABLE: '1' },
    stdio: 'pipe',
  });
  try {
    renameSync(draft, folder);
  } catch {
    rmSync(draft, { recursive: true });
  }
  return folder;
}

export function prismaClientClass(schema?: string) {
  return require(generatedPrisma(schema)).PrismaClient;
}
