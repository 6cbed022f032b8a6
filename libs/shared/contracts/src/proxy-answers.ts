import { formatBytes } from './format';

export interface ProxyAnswer {
  status: number;
  /** The `Location` header. */
  location?: string | null | undefined;
  /** The size of the request's body, where that is known. */
  requestBytes?: number | undefined;
}

/** Explains an answer that did not come from Berthage. `_proxy_answers.py` in the Python SDK says the same. */
export function explainProxyAnswer(server: string, { status, location, requestBytes }: ProxyAnswer): string {
  const proxy = `A proxy in front of ${server}`;
  // The rest of the address may hold the state of a sign-in.
  const origin = /^https?:\/\/[\w.:[\]-]+/i.exec(location ?? '')?.[0];
  if (status >= 300 && status < 400 && origin !== undefined)
    return `${proxy} redirects to ${origin} (status ${status}). If that is Berthage's address, use it instead.`;
  switch (status) {
    case 401:
    case 403:
    case 407:
    case 429:
      return `${proxy} refused the request (status ${status}), so Berthage did not see it. Check the proxy's rules.`;
    case 413: {
      const request = requestBytes === undefined ? 'the request' : `a request of ${formatBytes(requestBytes)}`;
      return `${proxy} refused ${request} as too large (status 413). Raise its limit, which in nginx is client_max_body_size.`;
    }
    case 502:
    case 503:
      return `${proxy} got no answer from Berthage (status ${status}). The server may be down or restarting.`;
    case 504:
      return `${proxy} stopped waiting for Berthage (status 504). If the server is up, raise the proxy's timeout, which in nginx is proxy_read_timeout.`;
    default:
      return `${server} answered with status ${status}, and not as a Berthage server does. Check the address.`;
  }
}
