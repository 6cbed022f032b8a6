import { countOf, formatBytes, MAX_SECRETS, type NewSecrets, type Secret } from '@berthage/contracts';
import { Problem, type Queries, type Rows } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import { type Mask, maskOf } from './mask';
import {
  findSecretIdsToMask,
  findSecretsById,
  findSecretsFor,
  findSecretsStoredAt,
  insertSecrets,
  listSecrets,
  markSecretsReplaced,
  type SecretPlace,
  type SecretScope,
} from './secrets.store';
import { Vault } from './vault';

/**
 * The limit on the secrets of one project or environment. A worker gets both sets, and they must fit in the environment
 * that the kernel allows a process.
 */
const MAX_BYTES = 256 * 1024;
/** Replaced values are kept for masking. Together with them, this many times the limit may be stored. */
const KEPT_FACTOR = 4;
/** What encrypting adds to a value: its key's id, a nonce and a tag, before base64. */
const SEALED_OVERHEAD_BYTES = 53;

const labelOf = ({ environmentId, name }: SecretPlace): string => `secret ${environmentId ?? 'project'} ${name}`;

/** Stores secrets, and gives them to the code that starts workers. The caller has to check access to the project. */
@Injectable()
export class Secrets {
  private readonly masks = new LRUCache<string, Mask>({ maxSize: 8 * 1024 * 1024 });

  constructor(private readonly vault: Vault) {}

  /** Lists the secrets that an environment's workers get, or with no environment, all the project's. */
  async list(db: Queries, projectId: string, environmentId?: string): Promise<Secret[]> {
    const rows = await listSecrets(db, projectId, environmentId);
    const inEffect = environmentId === undefined ? rows : lastOfEachName(rows);
    return inEffect.map(({ name, environment, createdBy, createdAt }) => ({
      name,
      environment: environment?.name ?? null,
      updatedBy: createdBy,
      updatedAt: createdAt.toISOString(),
    }));
  }

  /** Removes secrets, and returns the names of those that had a value. The caller holds the project's lock. */
  remove(tx: Queries, scope: SecretScope, names: string[]): Promise<string[]> {
    return markSecretsReplaced(tx, scope, names);
  }

  /** The caller holds the project's lock, and has already removed any earlier values of these names. */
  async add(tx: Queries, scope: SecretScope, secrets: NewSecrets, createdBy: string): Promise<void> {
    const stored = await findSecretsStoredAt(tx, scope);
    if (stored.length + secrets.length > KEPT_FACTOR * MAX_SECRETS || bytesOf(stored) > KEPT_FACTOR * MAX_BYTES) {
      throw new Problem(
        'LIMIT_REACHED',
        'Too many earlier values are still kept for masking. They go a few minutes after the workers that may hold them.',
      );
    }
    const others = stored.filter(({ replacedAt }) => replacedAt === null);
    const count = others.length + secrets.length;
    const bytes = secrets.reduce((sum, { value }) => sum + Buffer.byteLength(value), bytesOf(others));
    if (count > MAX_SECRETS || bytes > MAX_BYTES) {
      const holder = scope.environmentId === null ? 'A project' : 'An environment';
      throw new Problem(
        'LIMIT_REACHED',
        `${holder} can have ${MAX_SECRETS} secrets of its own, of 256 KiB together. This would make ${countOf(count, 'secret')}, of ${formatBytes(bytes)}.`,
      );
    }
    const seal = await this.vault.sealerFor(tx, scope.projectId);
    await insertSecrets(
      tx,
      secrets.map(({ name, value }) => ({
        ...scope,
        name,
        sealed: seal(labelOf({ ...scope, name }), value),
        createdBy,
      })),
    );
  }

  async variablesFor(db: Queries, environmentId: string): Promise<Record<string, string>> {
    const inEffect = lastOfEachName(await findSecretsFor(db, environmentId));
    const values = await this.open(db, inEffect);
    return Object.fromEntries(inEffect.map((row) => [row.name, values(row)]));
  }

  /** The mask also covers values that have since been replaced, which older workers still hold. */
  async maskFor(db: Queries, environmentId: string): Promise<Mask> {
    const ids = await findSecretIdsToMask(db, environmentId);
    const key = ids.join();
    const known = this.masks.get(key);
    if (known) return known;

    const rows = await findSecretsById(db, ids);
    const valueOf = await this.open(db, rows);
    const values = rows.flatMap((row) => {
      try {
        return valueOf(row);
      } catch (error) {
        // A value whose key is lost goes unmasked. Throwing here would also stop logs and exits from being recorded.
        if (error instanceof Problem) return [];
        throw error;
      }
    });
    const mask = maskOf(values);
    this.masks.set(key, mask, { size: 1000 + values.join('').length });
    return mask;
  }

  private async open(db: Queries, [first]: readonly Rows.Secret[]): Promise<(row: Rows.Secret) => string> {
    const opener = first && (await this.vault.openerFor(db, first.projectId));
    return (row) => opener?.(labelOf(row), row.sealed) ?? '';
  }
}

/** An environment's secret comes after its project's of the same name, and so overrides it. */
function lastOfEachName<Row extends Rows.Secret>(rows: readonly Row[]): Row[] {
  return [...new Map(rows.map((row) => [row.name, row])).values()];
}

function bytesOf(rows: readonly Rows.Secret[]): number {
  return rows.reduce((sum, { sealed }) => sum + sealed.length * 0.75 - SEALED_OVERHEAD_BYTES, 0);
}
