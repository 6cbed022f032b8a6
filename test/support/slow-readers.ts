import { connect } from 'node:net';

/**
 * Sends a GET `copies` times on one connection, and reads nothing. A socket that is not read hears of no reset, so it sends
 * an empty line now and then, which HTTP allows between requests. `isDropped` is set once the server has ended the connection.
 */
export function unreadGet(url, token, copies = 1) {
  const { hostname, port, pathname, search } = new URL(url);
  const socket = connect(Number(port), hostname).pause();
  socket.write(
    `GET ${pathname}${search} HTTP/1.1\r\nhost: test\r\nauthorization: Bearer ${token}\r\n\r\n`.repeat(copies),
  );
  const probe = setInterval(() => socket.write('\r\n'), 200);
  const reader = { isDropped: false, close: () => socket.destroy() };
  reader.closed = new Promise((resolve) => {
    socket.on('error', () => (reader.isDropped = true)).once('close', resolve);
  }).then(() => clearInterval(probe));
  return reader;
}
