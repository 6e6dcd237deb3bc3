import { spawnSync } from 'node:child_process';
import { cpSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, ROOT, test } from '../../support/index.js';
import { generatedPrisma } from '../../support/prisma/client.js';

test("each ORM's transaction has the type of tx", ({ world }) => {
  const at = (name) => join(world.folder, name);
  cpSync(new URL('typed.ts', import.meta.url), at('typed.ts'));
  cpSync(join(ROOT, 'package.json'), at('package.json'));
  for (const name of ['node_modules', 'dist']) symlinkSync(join(ROOT, name), at(name));
  symlinkSync(generatedPrisma(), at('prisma'));
  const compilerOptions = { module: 'nodenext', strict: true, skipLibCheck: true, noEmit: true, types: ['node'] };
  writeFileSync(at('tsconfig.json'), JSON.stringify({ compilerOptions, files: ['typed.ts'] }));
  const tsc = join(ROOT, 'node_modules/typescript/bin/tsc');
  const { stdout, status } = spawnSync(process.execPath, [tsc], {
    cwd: world.folder,
    encoding: 'utf8',
    timeout: 80_000,
  });
  expect([stdout, status]).toEqual(['', 0]);
});
