import { randomBytes } from 'node:crypto';
import type { SecretKeys } from '@berthage/contracts';
import { newId, Problem, type Queries, type Rows, seal, unseal } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { Keyring, type MasterKey } from './keyring';

/**
 * Encrypts what has to be read back. Each project has keys of its own, stored under the installation's, so a rotation
 * rewrites those alone and need not know where the values are.
 */
@Injectable()
export class Vault {
  constructor(private readonly keyring: Keyring) {}

  /** `label` says what the text is for, and has to be given again to open it. */
  async seal(db: Queries, projectId: string, label: string, text: string): Promise<string> {
    const master = this.currentKey();
    const id = newId('key');
    const key =
      (await db.projectKey.findFirst({ where: { projectId, masterKeyId: master.id, retired: false } })) ??
      (await db.projectKey.create({
        data: { id, projectId, masterKeyId: master.id, sealed: seal(master.bytes, projectId, randomBytes(32)) },
      }));
    return `${key.id}.${seal(this.bytesOf(key), label, text)}`;
  }

  async open(db: Queries, projectId: string, label: string, sealed: string): Promise<string> {
    return (await this.openerFor(db, projectId))(label, sealed);
  }

  /** For several values of one project. */
  async openerFor(db: Queries, projectId: string): Promise<(label: string, sealed: string) => string> {
    const keys = await db.projectKey.findMany({ where: { projectId } });
    const masters = this.keyring.keys();
    return (label, sealed) => {
      const [keyId, text = ''] = sealed.split('.');
      const key = keys.find(({ id }) => id === keyId);
      if (key === undefined) throw new Error(`The key ${keyId ?? ''} is not one of ${projectId}`);
      return unseal(this.bytesOf(key, masters), label, text).toString();
    };
  }

  /** Projects' keys are retired too, so that the old key and an old dump open nothing that is set from now on. */
  async rotate(tx: Queries): Promise<void> {
    await tx.$executeRaw`LOCK TABLE project_keys IN EXCLUSIVE MODE`;
    if (this.keyring.source === 'file') this.keyring.addKey();
    const [current, masters] = [this.currentKey(), this.keyring.keys()];
    const previous = masters.map(({ id }) => id).filter((id) => id !== current.id);
    const keys = await tx.projectKey.findMany({ where: { masterKeyId: { in: previous } } });
    const resealed = keys.map((key) => seal(current.bytes, key.projectId, this.bytesOf(key, masters)));
    await tx.$executeRaw`
      UPDATE project_keys k SET master_key_id = ${current.id}, sealed = n.sealed, retired = true
      FROM unnest(${keys.map(({ id }) => id)}::text[], ${resealed}::text[]) AS n(id, sealed) WHERE k.id = n.id`;
  }

  async describeKeys(db: Queries): Promise<SecretKeys> {
    const used = await db.$queryRaw<{ id: string; projects: number }[]>`
      SELECT master_key_id AS id, count(DISTINCT project_id)::int AS projects FROM project_keys GROUP BY 1`;
    const held = this.keyring.keys().map(({ id }) => id);
    const keys = [...new Set([...held, ...used.map(({ id }) => id)])].map((id): SecretKeys['keys'][number] => ({
      id,
      status: id === held[0] ? 'current' : held.includes(id) ? 'previous' : 'missing',
      projects: used.find((key) => key.id === id)?.projects ?? 0,
    }));
    return { source: this.keyring.source, keys };
  }

  private currentKey(): MasterKey {
    const [current] = this.keyring.keys();
    if (current) return current;
    throw new Problem(
      'INVALID_STATE',
      'This server has no key to encrypt with. An operator has to set BERTHAGE_SECRET_KEY.',
    );
  }

  private bytesOf({ masterKeyId, projectId, sealed }: Rows.ProjectKey, masters = this.keyring.keys()): Buffer {
    const master = masters.find(({ id }) => id === masterKeyId);
    if (master) return unseal(master.bytes, projectId, sealed);
    throw new Problem('INVALID_STATE', `A secret is encrypted under the key ${masterKeyId}, which this server lacks.`);
  }
}
