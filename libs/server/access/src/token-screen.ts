import { setTimeout as pause } from 'node:timers/promises';
import { Problem, type RateCounters, type Settings } from '@berthage/platform';
import type { FastifyRequest } from 'fastify';
import { LRUCache } from 'lru-cache';

/** This share of an address's limit on unknown tokens is looked up one by one, and the rest in batches. */
const LOOKED_UP_ALONE_SHARE = 0.1;
const BATCH_EVERY_MS = 250;
const MAX_BATCH_TOKENS = 5000;

interface TokenSource<Holder> {
  find: (tokenHash: string) => Promise<Holder | undefined>;
  /** Those of the hashes that `find` would find, in one query. */
  filter: (tokenHashes: string[]) => Promise<string[]>;
  ownerOf: (holder: Holder) => string;
}

/**
 * Keeps a flood of unknown tokens from costing a query each. Of the tokens from one address that this process has not seen,
 * only a few a second are looked up alone. Others may share that address, so the rest are not refused unseen, but looked up together.
 */
export class TokenScreen<Holder> {
  private readonly owners = new LRUCache<string, string>({ max: 100_000 });
  private batch: { hashes: Set<string>; found: Promise<Set<string>> } | undefined;

  constructor(
    private readonly counters: RateCounters,
    private readonly settings: Settings,
    private readonly source: TokenSource<Holder>,
  ) {}

  /** Whose the token was when it was last found. It may have been revoked since. */
  lastOwnerOf(tokenHash: string): string | undefined {
    return this.owners.get(tokenHash);
  }

  async find(tokenHash: string, request: FastifyRequest): Promise<Holder | undefined> {
    const isSeen = this.lastOwnerOf(tokenHash) !== undefined;
    if (!isSeen && !(await this.mayExist(tokenHash, request.ip))) return undefined;

    const holder = await this.source.find(tokenHash);
    if (holder === undefined) this.owners.delete(tokenHash);
    else if (!isSeen) this.owners.set(tokenHash, this.source.ownerOf(holder));
    return holder;
  }

  private async mayExist(tokenHash: string, address: string): Promise<boolean> {
    const limit = this.settings.maxRequestsPerSecond;
    const remaining = this.counters.take(`unknown:${address}`, limit);
    if (remaining >= (1 - LOOKED_UP_ALONE_SHARE) * limit || (await this.isInNextBatch(tokenHash))) return true;
    if (remaining >= 0) return false;
    throw new Problem('RATE_LIMITED', `This address has passed the limit of ${limit} unknown tokens a second.`);
  }

  private async isInNextBatch(tokenHash: string): Promise<boolean> {
    const { hashes, found } = (this.batch ??= this.openBatch());
    if (hashes.size >= MAX_BATCH_TOKENS) return false;
    hashes.add(tokenHash);
    return (await found).has(tokenHash);
  }

  private openBatch(): { hashes: Set<string>; found: Promise<Set<string>> } {
    const hashes = new Set<string>();
    const found = pause(BATCH_EVERY_MS).then(async () => {
      this.batch = undefined;
      return new Set(await this.source.filter([...hashes]));
    });
    return { hashes, found };
  }
}
