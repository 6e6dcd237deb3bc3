import { spawn } from 'node:child_process';
import { chownSync, mkdtempSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/**
 * Runs a shell script when this process ends, unless called off. The script waits on a pipe that only the
 * kernel closes, so it runs after Ctrl-C and SIGKILL too, which no exit handler would.
 */
export function afterOurDeath(script: string, ...args: string[]): () => void {
  const watcher = spawn('/bin/sh', ['-c', `read _; ${script}`, 'sh', ...args], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  watcher.unref();
  (watcher.stdin as Socket).unref();
  return () => void watcher.kill('SIGKILL');
}

export interface Folder {
  path: string;
  remove(): Promise<void>;
}

export function temporaryFolder(name: string, owner?: { uid: number; gid: number }): Folder {
  const path = mkdtempSync(join(tmpdir(), `onceward-${name}-`));
  if (owner) chownSync(path, owner.uid, owner.gid);
  // The pause lets whatever wrote there end first.
  const callOff = afterOurDeath('sleep 2; rm -rf "$1"', path);
  return {
    path,
    async remove() {
      await rm(path, { recursive: true, force: true, maxRetries: 3 });
      callOff();
    },
  };
}
