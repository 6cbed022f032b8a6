import type { IncomingMessage, Server } from 'node:http';
import type { Log } from '../logging/log';
import type { Settings } from '../settings';

/** A proxy that the server has not been told of breaks nothing that one would notice, so the first sign of one is logged. */
export function warnOfUnknownProxy(server: Server, { trustedProxies, publicUrl }: Settings, log: Log): void {
  const warnOnce = (isSign: (request: IncomingMessage) => boolean, message: string): void => {
    const check = (request: IncomingMessage): void => {
      if (!isSign(request)) return;
      server.off('request', check);
      log.warn(message, { address: request.socket.remoteAddress });
    };
    server.on('request', check);
  };
  if (trustedProxies.length === 0) {
    warnOnce(
      ({ headers }) => headers['x-forwarded-for'] !== undefined,
      "A request came with X-Forwarded-For. If this address is your proxy's, put it in BERTHAGE_TRUSTED_PROXIES, or all clients share one rate limit",
    );
  }
  if (publicUrl === undefined) {
    warnOnce(
      ({ headers }) => headers['sec-fetch-site'] === 'same-origin' && headers.origin?.startsWith('https:') === true,
      'A browser reached Studio over HTTPS. Set BERTHAGE_PUBLIC_URL to that address, so that links lead there and cookies are Secure',
    );
  }
}
