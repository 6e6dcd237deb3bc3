import { join } from 'node:path';
import { test } from '../support/index.js';
import { copyCheckout, emptyProject, sh } from './rig/project.js';
import { INSTALL, useStarter } from './rig/starter.js';

test('installed from a git URL, it works in an ESM project', { timeout: 900_000 }, async ({ world }) => {
  const checkout = copyCheckout(join(world.folder, 'checkout'));
  // To build a git dependency, npm first installs all of its devDependencies.
  await sh(checkout, 'node scripts/print-resolved-lock.mjs > ../lock.json && mv ../lock.json package-lock.json');
  await sh(checkout, 'git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm All');
  const project = await emptyProject(join(world.folder, 'project'), 'module');
  await sh(project, `${INSTALL} git+file://${checkout} drizzle-orm zod`);
  await useStarter(world, project);
});
