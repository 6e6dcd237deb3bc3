// Prints package-lock.json with the address of each package's tarball on the configured registry. The committed file
// names no registry, so npm has to download and parse the list of each package's versions, which is half of an install.
import { execSync } from 'node:child_process';
import { readFileSync } from 'node:fs';

const registry = execSync('npm config get registry', { encoding: 'utf8' }).trim().replace(/\/$/, '');
const lock = JSON.parse(readFileSync(new URL('../package-lock.json', import.meta.url), 'utf8'));
for (const [path, entry] of Object.entries(lock.packages)) {
  if (!entry.integrity) continue;
  // An entry has a name of its own only if it is installed under an alias.
  const name = entry.name ?? path.split('node_modules/').at(-1);
  entry.resolved ??= `${registry}/${name}/-/${name.split('/').at(-1)}-${entry.version}.tgz`;
}
console.log(JSON.stringify(lock, null, 2));
