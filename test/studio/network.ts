import { endpointOf, operations } from '@berthage/contracts';

const PROBLEM = { status: 500, code: 'INTERNAL', detail: 'The server failed.', requestId: 'req_1' };
export const FAILURE = { status: 500, contentType: 'application/problem+json', body: JSON.stringify(PROBLEM) };

export const isChange = (request) => request.method() !== 'GET' && !request.url().includes('dryRun=true');

export function operationOf(request) {
  const { pathname } = new URL(request.url());
  return Object.keys(operations).find((name) => {
    const { method, path } = endpointOf(name);
    return method === request.method() && new RegExp(`^${path.replace(/:\w+/g, '[^/]+')}$`).test(pathname);
  });
}

/**
 * Stands between a tab and the server. `handle(route, count)` decides what becomes of each change that the tab sends, and reads
 * go through. It resolves with the list to which those requests are added.
 */
export async function interceptChanges(page, handle) {
  const requests = [];
  await page.route('/v1/**', (route) =>
    isChange(route.request()) ? handle(route, requests.push(route.request())) : route.fallback(),
  );
  return requests;
}
