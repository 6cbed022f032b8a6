import { setTimeout as pause } from 'node:timers/promises';
import { Problem, type RateCounters, type Settings } from '@berthage/platform';
import type { FastifyRequest } from 'fastify';
import { LRUCache } from 'lru-cache';

const BATCH_EVERY_MS = 250;
const MAX_BATCH_TOKENS = 5000;

interface TokenSource<Holder> {
  find: (tokenHash: string) => Promise<Holder | undefined>;
  /** Those of the hashes that `find` would find, in one query. */
  filter: (tokenHashes: string[]) => Promise<string[]>;
  ownerOf: (holder: Holder) => string;
}

/**
 * Keeps a flood of unknown tokens from costing a query each. An address may try only so many tokens a second that this
 * process has not seen. Others may share that address, so the rest are not refused unseen, but looked up together.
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
    const limit = this.settings.maxRequestsPerSecond;
    if (!isSeen && this.counters.take(`unknown:${request.ip}`, limit) < 0 && !(await this.isInNextBatch(tokenHash)))
      throw new Problem('RATE_LIMITED', `This address has passed the limit of ${limit} unknown tokens a second.`);

    const holder = await this.source.find(tokenHash);
    if (holder === undefined) this.owners.delete(tokenHash);
    else if (!isSeen) this.owners.set(tokenHash, this.source.ownerOf(holder));
    return holder;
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
