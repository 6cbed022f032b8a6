import { once } from 'node:events';
import { createServer } from 'node:http';
import { onTestFinished } from './current-test';

/** Serves `handle(request, response)` on loopback until the test ends, and gives its address. */
export async function loopbackServer(handle, onConnection = () => undefined) {
  const server = createServer(handle).on('connection', onConnection).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}
