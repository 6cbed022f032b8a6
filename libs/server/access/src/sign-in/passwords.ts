import { randomBytes, scrypt, timingSafeEqual } from 'node:crypto';
import { Problem } from '@berthage/platform';

// One of the settings that OWASP gives as equal to its first choice, in a quarter of the memory.
const COST = { N: 2 ** 15, r: 8, p: 3 };
const MAX_WAITING = 50;

let line: Promise<unknown> = Promise.resolve();
let waiting = 0;

export async function hashPassword(password: string): Promise<string> {
  const salt = randomBytes(16);
  const hash = await derive(password, salt, COST);
  return ['scrypt', COST.N, COST.r, COST.p, salt.toString('base64url'), hash.toString('base64url')].join('$');
}

/** This takes as long with no stored hash as with one, so that the time does not tell who has an account. */
export async function isPassword(password: string, stored: string | null | undefined): Promise<boolean> {
  const [, N = COST.N, r = COST.r, p = COST.p, salt = '', hash] = stored?.split('$') ?? [];
  const derived = await derive(password, Buffer.from(salt, 'base64url'), { N: Number(N), r: Number(r), p: Number(p) });
  return hash !== undefined && timingSafeEqual(derived, Buffer.from(hash, 'base64url'));
}

/** Hashes one password at a time, so that a flood of sign-ins takes neither every core nor the thread pool. */
async function derive(password: string, salt: Buffer, cost: typeof COST): Promise<Buffer> {
  if (waiting >= MAX_WAITING) throw new Problem('UNAVAILABLE', 'Too many people are signing in. Try again.');
  const options = { ...cost, maxmem: 256 * cost.N * cost.r };
  const turn = line.then(
    () =>
      new Promise<Buffer>((resolve, reject) =>
        scrypt(password.normalize('NFKC'), salt, 32, options, (error, key) => (error ? reject(error) : resolve(key))),
      ),
  );
  waiting++;
  line = turn.catch(() => undefined).finally(() => waiting--);
  return turn;
}
