import { copyFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';

/** One script, one style sheet and their page, which the ESM and CommonJS builds share. */
export async function buildDashboard(source, target) {
  const { metafile } = await build({
    entryPoints: ['main.tsx', 'styles/dashboard.css'].map((file) => ({ in: join(source, file), out: 'dashboard' })),
    outdir: target,
    bundle: true,
    minify: true,
    format: 'esm',
    target: ['chrome123', 'firefox124', 'safari17.5'],
    legalComments: 'none',
    metafile: true,
  });
  for (const file of ['index.html', 'icon.svg']) copyFileSync(join(source, file), join(target, file));
  writeFileSync(join(target, 'LICENSES.txt'), licencesOf(Object.keys(metafile.inputs)));
}

/** The bundled packages are not installed beside it, so their notices travel with it. */
function licencesOf(inputs) {
  const packages = new Map(
    inputs.flatMap((input) => {
      const [folder, name] = /^.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(input) ?? [];
      return folder ? [[name, folder]] : [];
    }),
  );
  const notices = [...packages].map(([name, folder]) => {
    const file = readdirSync(folder).find((entry) => /^licen[cs]e/i.test(entry));
    if (!file) throw new Error(`${name} is bundled into the dashboard, but has no licence file.`);
    return `${name}\n\n${readFileSync(join(folder, file), 'utf8')}`;
  });
  return notices.join('\n\n');
}
