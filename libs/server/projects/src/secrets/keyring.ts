import { createHash, randomBytes } from 'node:crypto';
import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { SecretKeys } from '@berthage/contracts';
import { Settings, StartupError } from '@berthage/platform';
import { Injectable } from '@nestjs/common';

const KEY_BYTES = 32;

export interface MasterKey {
  id: string;
  bytes: Buffer;
}

/** The installation's keys, which are never in the database. The first is current; the rest only open. */
@Injectable()
export class Keyring {
  private readonly file: string;
  private readonly given: MasterKey[];

  constructor({ secretKeys, server }: Settings) {
    this.file = keyFileIn(server.dataDir);
    this.given = parseKeys(secretKeys, 'BERTHAGE_SECRET_KEY');
    // Processes with roles of their own would each make another key.
    if (this.keys().length === 0 && server.role === 'all') this.addKey();
  }

  get source(): SecretKeys['source'] {
    if (this.given.length > 0) return 'variable';
    return this.keys().length > 0 ? 'file' : 'none';
  }

  get bootLine(): string {
    return {
      variable: 'Secrets: encrypted under BERTHAGE_SECRET_KEY',
      file: `Secrets: encrypted under the key in ${this.file}. Back it up apart from the database`,
      none: 'Secrets: off. Give every process the same BERTHAGE_SECRET_KEY ("openssl rand -base64 32" makes one)',
    }[this.source];
  }

  /** The file is read each time, since another process may have added a key. */
  keys(): MasterKey[] {
    return this.given.length > 0 ? this.given : parseKeys(linesOf(this.file), this.file);
  }

  /** Earlier keys stay in the file, for backups that were made under them. */
  addKey(): void {
    const lines = [randomBytes(KEY_BYTES).toString('base64'), ...linesOf(this.file)];
    writeFileSync(`${this.file}.new`, `${lines.join('\n')}\n`, { mode: 0o600, flush: true });
    renameSync(`${this.file}.new`, this.file);
  }
}

export const keyFileIn = (dataDir: string): string => join(dataDir, 'secret-key');

/** Of the keys that a server with these settings would hold. Unlike a `Keyring`, it makes none. */
export function heldKeyIds({ secretKeys, server }: Pick<Settings, 'secretKeys' | 'server'>): string[] {
  const file = keyFileIn(server.dataDir);
  const keys = secretKeys.length > 0 ? parseKeys(secretKeys, 'BERTHAGE_SECRET_KEY') : parseKeys(linesOf(file), file);
  return keys.map(({ id }) => id);
}

function linesOf(file: string): string[] {
  try {
    return readFileSync(file, 'utf8').split(/\s+/).filter(Boolean);
  } catch (error) {
    const { code = '' } = error as NodeJS.ErrnoException;
    if (code === 'ENOENT' || code === 'ENOTDIR') return [];
    throw new StartupError(`This user cannot read ${file} (${code}). Run as its owner, or set BERTHAGE_SECRET_KEY.`);
  }
}

function parseKeys(texts: readonly string[], where: string): MasterKey[] {
  return texts.map((text) => {
    const bytes = Buffer.from(text, /^[0-9a-f]{64}$/i.test(text) ? 'hex' : 'base64');
    if (bytes.length !== KEY_BYTES)
      throw new StartupError(
        `${where} must hold keys of 32 bytes, in base64 or hex. "openssl rand -base64 32" makes one.`,
      );
    return { id: createHash('sha256').update(bytes).digest('hex').slice(0, 12), bytes };
  });
}
