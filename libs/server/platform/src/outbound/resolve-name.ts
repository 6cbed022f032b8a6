import { type LookupAddress, NODATA, NOTFOUND } from 'node:dns';
import { lookup, type Resolver } from 'node:dns/promises';

/**
 * The system's lookup cannot be cancelled and has only two threads, so a tenant whose name server hangs would stall
 * every other lookup. It is asked only about what may be the operator's own names, from a hosts file or a search list.
 */
export async function resolveName(
  resolver: Resolver,
  hostname: string,
  mayBeInternal: boolean,
): Promise<LookupAddress[]> {
  if (!hostname.replace(/\.$/, '').includes('.')) return lookup(hostname, { all: true });
  const answers = await Promise.allSettled([resolver.resolve4(hostname), resolver.resolve6(hostname)]);
  const found = answers.flatMap((answer, at) =>
    answer.status === 'fulfilled' ? answer.value.map((address) => ({ address, family: at === 0 ? 4 : 6 })) : [],
  );
  if (found.length > 0) return found;

  const { code } = ((answers[0] as PromiseRejectedResult).reason ?? {}) as NodeJS.ErrnoException;
  if (mayBeInternal && (code === NOTFOUND || code === NODATA)) return lookup(hostname, { all: true });
  throw new Error('its name does not resolve');
}
