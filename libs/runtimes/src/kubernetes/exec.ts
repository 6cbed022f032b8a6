import type { RequestOptions } from 'node:https';
import { Writable } from 'node:stream';
import { WebSocket } from 'ws';
import type { Exec } from '../containers/engine';
import { CONTAINER } from './manifests';

/** The first byte of each message. */
const [STDIN, STDOUT, STATUS] = [0, 1, 3];

export function execInPod(
  { protocol, hostname, port, path, ...credentials }: RequestOptions,
  podPath: string,
  { script, stdin, stdout, signal }: Exec,
): Promise<boolean> {
  const query = new URLSearchParams({ container: CONTAINER, stdin: String(stdin !== undefined), stdout: 'true' });
  for (const word of ['/bin/sh', '-c', script]) query.append('command', word);
  const host = hostname?.includes(':') ? `[${hostname}]` : (hostname ?? '');
  const url = `${protocol === 'https:' ? 'wss' : 'ws'}://${host}:${port ?? ''}${path ?? ''}${podPath}/exec?${query.toString()}`;

  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const socket = new WebSocket(url, ['v4.channel.k8s.io'], credentials);
    const abort = (): void => socket.terminate();
    let status = '';
    signal.addEventListener('abort', abort);
    stdout?.on('drain', () => socket.resume());
    socket
      .on('error', reject)
      .on('open', () => {
        const write = (chunk: Buffer, _: string, done: () => void): void =>
          socket.send(Buffer.concat([Buffer.of(STDIN), chunk]), () => done());
        stdin?.pipe(new Writable({ write }));
      })
      .on('message', (message: Buffer) => {
        if (message[0] === STATUS) status += message.toString('utf8', 1);
        if (message[0] === STDOUT && stdout?.write(message.subarray(1)) === false) socket.pause();
      })
      .on('close', () => {
        signal.removeEventListener('abort', abort);
        resolve(status.includes('"status":"Success"'));
      });
  });
}
