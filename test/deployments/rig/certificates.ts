import { execFileSync } from 'node:child_process';
import { chmodSync, chownSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { temporaryFolder } from '../../support/leftovers.js';
import { UNPRIVILEGED } from '../../support/programs.js';
import type { World } from '../../support/world.js';

export type Certificates = ReturnType<typeof makeCertificates>;

/** A private authority, and one certificate from it that serves loopback's servers and their clients. */
export function makeCertificates(world: World) {
  const folder = temporaryFolder('certificates', UNPRIVILEGED);
  world.onClose(folder.remove);
  const request = (name: string, more: string) => {
    const key = `-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ${name}.key`;
    const args = `req -x509 -days 2 ${key} -out ${name}.crt ${more}`.split(' ');
    execFileSync('openssl', args, { cwd: folder.path, stdio: 'pipe' });
  };
  request('ca', '-subj /CN=authority');
  const extensions = '-addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost,IP:127.0.0.1';
  request('own', `-subj /CN=postgres -CA ca.crt -CAkey ca.key ${extensions}`);
  const [ca, cert, key] = ['ca.crt', 'own.crt', 'own.key'].map((file) => join(folder.path, file));
  // Postgres takes a key only if nobody else can read it.
  chmodSync(key, 0o600);
  if (UNPRIVILEGED) chownSync(key, UNPRIVILEGED.uid, UNPRIVILEGED.gid);
  return {
    ca,
    cert,
    key,
    tls: { ca: readFileSync(ca), cert: readFileSync(cert), key: readFileSync(key) },
    env: { REDIS_SSL_CA_FILE: ca, REDIS_SSL_CERT_FILE: cert, REDIS_SSL_KEY_FILE: key },
  };
}
