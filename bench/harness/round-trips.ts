import { subscribe } from 'node:diagnostics_channel';
import type { Socket } from 'node:net';

/**
 * Counts this process's round trips to a server, on connections opened from now on. A round trip is an answer
 * to newly written bytes, so statements that are sent together count once.
 */
export function countRoundTrips(serverUrl: string): () => number {
  const port = Number(new URL(serverUrl).port);
  let count = 0;
  subscribe('net.client.socket', (message) => {
    const { socket } = message as { socket: Socket };
    let answered = 0;
    socket.once('connect', () => {
      if (socket.remotePort !== port) return;
      // Ahead of the client's own listener, which may write the next request.
      socket.prependListener('data', () => {
        const written = socket.bytesWritten;
        if (written > answered) count++;
        answered = written;
      });
    });
  });
  return () => count;
}
