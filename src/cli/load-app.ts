import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { register as registerCommonJs } from 'tsx/cjs/api';
import { register as registerEsm } from 'tsx/esm/api';
import { type App, isApp } from '../define/app.js';
import { SetupError } from '../request/errors.js';
import { describeError, stackFrames } from '../request/log.js';

/** Imports a TypeScript or JavaScript module, ESM or CommonJS, and returns the app that it exports. */
export async function loadApp(path: string): Promise<App> {
  const file = resolve(path);
  if (!statSync(file, { throwIfNoEntry: false })?.isFile()) {
    throw new SetupError(`There is no file ${file}. Pass the module whose default export is your app.`);
  }
  registerCommonJs();
  registerEsm();
  let candidates: unknown[];
  try {
    const exported = (await import(pathToFileURL(file).href)).default;
    // CommonJS that was compiled from `export default` has the app one level down. It has no top-level await either,
    // so the app may be a promise.
    candidates = await Promise.all([exported, exported?.default]);
  } catch (error) {
    throw error instanceof SetupError ? error : new SetupError(loadFault(path, error), { cause: error });
  }
  const app = candidates.find(isApp);
  if (app) return app;
  throw new SetupError(`The default export of ${path} is not an app. End it with: export default defineApp({ ... })`);
}

function loadFault(path: string, error: unknown): string {
  const lead = `${path} could not be loaded`;
  if (String((error as NodeJS.ErrnoException | undefined)?.code).endsWith('MODULE_NOT_FOUND')) {
    return `${lead}: ${(error as Error).message.split('\n')[0]}. Install it, or correct the import.`;
  }
  const frames = stackFrames(error)?.split('\n');
  const place = frames?.find((frame) => !/node_modules|node:|<anonymous>\)/.test(frame))?.trim();
  return `${lead}: ${describeError(error)}${place ? `, ${place}` : ''}. Fix the module and start again.`;
}
