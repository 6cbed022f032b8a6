import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';

type Address = ipaddr.IPv4 | ipaddr.IPv6;
export type Range = [Address, number];

const GLOBAL_IPV6 = ipaddr.parseCIDR('2000::/3');
const NAT64 = ipaddr.parseCIDR('64:ff9b::/96');
/** It lies in a public range, and leads to the host of every Azure machine. */
const AZURE_HOST = '168.63.129.16';

/** Undefined if it is neither an address nor a CIDR range. */
export function parseRange(entry: string): Range | undefined {
  const [address = '', bits = isIP(address) === 4 ? '32' : '128', ...rest] = entry.split('/');
  const isValid = isIP(address) !== 0 && rest.length === 0 && ipaddr.isValidCIDR(`${address}/${bits}`);
  return isValid ? ipaddr.parseCIDR(`${address}/${bits}`) : undefined;
}

/** Why a request that a tenant aimed may not go to this IP address, if it may not. */
export function refusalOf(address: string, isHttps: boolean, allowed: readonly Range[]): string | undefined {
  const target = destinationOf(address);
  if (allowed.some((range) => isIn(target, range))) return undefined;
  const isPublic =
    target.range() === 'unicast' &&
    target.toString() !== AZURE_HOST &&
    (target.kind() === 'ipv4' || isIn(target, GLOBAL_IPV6));
  if (!isPublic)
    return 'is an internal address, which the operator has not listed in BERTHAGE_ALLOW_INTERNAL_ADDRESSES';
  return isHttps ? undefined : 'needs https';
}

/** An IPv6 address that only wraps an IPv4 one is judged as that. */
function destinationOf(address: string): Address {
  const parsed = ipaddr.process(address);
  return isIn(parsed, NAT64) ? ipaddr.fromByteArray(parsed.toByteArray().slice(-4)) : parsed;
}

function isIn(address: Address, [base, bits]: Range): boolean {
  return address.kind() === base.kind() && address.match(base, bits);
}
