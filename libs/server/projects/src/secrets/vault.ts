import { randomBytes } from 'node:crypto';
import type { SecretKeys } from '@berthage/contracts';
import { Problem, type Queries, type Rows, seal, unseal } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { Keyring, type MasterKey } from './keyring';
import {
  countProjectsByMasterKey,
  findCurrentProjectKey,
  findProjectKeys,
  findProjectKeysSealedBy,
  insertProjectKey,
  lockProjectKeys,
  saveResealedKeys,
} from './project-keys.store';

/**
 * Encrypts what has to be read back. Each project has keys of its own, stored under the installation's, so a rotation
 * rewrites those alone and need not know where the values are.
 */
@Injectable()
export class Vault {
  constructor(private readonly keyring: Keyring) {}

  /** Encrypts a text. `label` says what the text is for, and the same label is needed to decrypt it. */
  async seal(db: Queries, projectId: string, label: string, text: string): Promise<string> {
    return (await this.sealerFor(db, projectId))(label, text);
  }

  /** Reads the project's key once, to seal several values. */
  async sealerFor(db: Queries, projectId: string): Promise<(label: string, text: string) => string> {
    const master = this.currentKey();
    const key =
      (await findCurrentProjectKey(db, projectId, master.id)) ??
      (await insertProjectKey(db, {
        projectId,
        masterKeyId: master.id,
        sealed: seal(master.bytes, projectId, randomBytes(32)),
      }));
    const bytes = this.unsealKey(key);
    return (label, text) => `${key.id}.${seal(bytes, label, text)}`;
  }

  async open(db: Queries, projectId: string, label: string, sealed: string): Promise<string> {
    return (await this.openerFor(db, projectId))(label, sealed);
  }

  /** Reads the project's keys once, to open several of its values. */
  async openerFor(db: Queries, projectId: string): Promise<(label: string, sealed: string) => string> {
    const keys = await findProjectKeys(db, projectId);
    const masters = this.keyring.keys();
    return (label, sealed) => {
      const [keyId, text = ''] = sealed.split('.');
      const key = keys.find(({ id }) => id === keyId);
      if (key === undefined) throw new Error(`The key ${keyId ?? ''} is not one of ${projectId}`);
      return unseal(this.unsealKey(key, masters), label, text).toString();
    };
  }

  /**
   * Encrypts every project's keys under the current master key. It also retires them, so that the old master key and an
   * old dump open nothing that is set from now on.
   */
  async rotate(tx: Queries): Promise<void> {
    await lockProjectKeys(tx);
    if (this.keyring.source === 'file') this.keyring.addKey();
    const [current, masters] = [this.currentKey(), this.keyring.keys()];
    const previous = masters.map(({ id }) => id).filter((id) => id !== current.id);
    const resealed = (await findProjectKeysSealedBy(tx, previous)).map((key) => ({
      id: key.id,
      sealed: seal(current.bytes, key.projectId, this.unsealKey(key, masters)),
    }));
    await saveResealedKeys(tx, current.id, resealed);
  }

  async describeKeys(db: Queries): Promise<SecretKeys> {
    const used = await countProjectsByMasterKey(db);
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

  private unsealKey({ masterKeyId, projectId, sealed }: Rows.ProjectKey, masters = this.keyring.keys()): Buffer {
    const master = masters.find(({ id }) => id === masterKeyId);
    if (master) return unseal(master.bytes, projectId, sealed);
    throw new Problem('INVALID_STATE', `A secret is encrypted under the key ${masterKeyId}, which this server lacks.`);
  }
}
