import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { mkdtemp, open, rm } from 'node:fs/promises';
import type { IncomingMessage } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Access, type Caller } from '@berthage/access';
import { type Artifact, formatBytes, ImageRequest } from '@berthage/contracts';
import { Database, Problem, readBody, type RequestShare, type Rows, Settings } from '@berthage/platform';
import { Projects, scopeOf } from '@berthage/projects';
import { Injectable } from '@nestjs/common';
import { type NewArtifact, saveArtifact, sumStoredArtifacts } from './artifacts.store';
import { inspectArchive } from './inspect-archive';

const MAX_IMAGE_REQUEST_BYTES = 4096;
/** The memory that an upload is taken to need while it arrives, and then while it is inspected and stored. */
const RECEIVING_BYTES = 1024 * 1024;
const STORING_BYTES = 12 * 1024 * 1024;

@Injectable()
export class Artifacts {
  constructor(
    private readonly database: Database,
    private readonly access: Access,
    private readonly projects: Projects,
    private readonly settings: Settings,
  ) {}

  /**
   * Stores an upload as an artifact, and gives the same artifact for the same bytes. The upload goes to a file first,
   * so that no transaction waits on the network.
   */
  async upload(caller: Caller, projectId: string, request: IncomingMessage): Promise<Artifact> {
    const scope = scopeOf(await this.projects.open(caller, projectId));
    const { share } = caller;
    await this.checkRoom(projectId);
    if (request.headers['content-type']?.includes('json')) {
      const image = await this.imageIn(request, share);
      const digest = `sha256:${createHash('sha256').update(image).digest('hex')}`;
      return this.store(caller, scope, {
        projectId,
        digest,
        image,
        command: '',
        packedBytes: 0,
        unpackedBytes: 0,
        fileCount: 0,
      });
    }
    await share.reserveUpTo(RECEIVING_BYTES);
    const folder = await mkdtemp(join(tmpdir(), 'berthage-upload-'));
    try {
      const file = join(folder, 'bundle.tgz');
      const received = await this.receive(request, file);
      await share.reserveUpTo(STORING_BYTES);
      const contents = await inspectArchive(createReadStream(file), this.settings, (work) => share.paced(work));
      return await this.store(caller, scope, { projectId, ...received, ...contents }, file);
    } finally {
      await rm(folder, { recursive: true, force: true });
    }
  }

  private async checkRoom(projectId: string): Promise<void> {
    const limit = this.settings.maxStoredArtifactBytes;
    const bytes = await sumStoredArtifacts(this.database.queries, projectId);
    if (bytes < limit) return;
    throw new Problem(
      'LIMIT_REACHED',
      `This project's artifacts hold ${formatBytes(bytes)}, and the limit is ${formatBytes(limit)}. Uploads are taken again once retention has removed unused ones, or an operator has raised BERTHAGE_MAX_STORED_ARTIFACT_BYTES.`,
    );
  }

  /**
   * This does not take the project's lock. Storing a large artifact takes seconds, which would hold up the project's
   * rollouts and recovery.
   */
  private store(
    caller: Caller,
    scope: ReturnType<typeof scopeOf>,
    fields: NewArtifact,
    file?: string,
  ): Promise<Artifact> {
    const { projectId, digest } = fields;
    const idempotency = caller.idempotency && { ...caller.idempotency, fingerprint: `${projectId} ${digest}` };
    return this.access.change({ ...caller, idempotency }, scope, async (tx) => {
      const row = await saveArtifact(tx, fields, file);
      return { result: toArtifact(row), audit: { target: row.id, after: { digest } } };
    });
  }

  private async imageIn(request: IncomingMessage, share: RequestShare): Promise<string> {
    if (this.settings.runtime === 'process')
      throw new Problem(
        'UNSUPPORTED_MEDIA_TYPE',
        'The process runtime runs no images. Send a gzipped tar, as application/gzip.',
      );
    const text = await readBody(request, MAX_IMAGE_REQUEST_BYTES, share);
    try {
      return ImageRequest.parse(JSON.parse(text)).image;
    } catch {
      throw Problem.invalid({
        field: 'image',
        message: 'must be the only field, and name an image such as registry.example.com/agent:1.2',
      });
    }
  }

  private async receive(request: IncomingMessage, path: string): Promise<{ digest: string; packedBytes: number }> {
    const { maxArtifactBytes } = this.settings;
    const tooLarge = new Problem(
      'PAYLOAD_TOO_LARGE',
      `The archive is larger than the limit of ${formatBytes(maxArtifactBytes)}.`,
    );
    if (Number(request.headers['content-length']) > maxArtifactBytes) throw tooLarge;

    const hash = createHash('sha256');
    let packedBytes = 0;
    const file = await open(path, 'w');
    try {
      for await (const chunk of request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
        packedBytes += chunk.length;
        if (packedBytes > maxArtifactBytes) throw tooLarge;
        hash.update(chunk);
        await file.appendFile(chunk);
      }
    } catch (error) {
      throw request.errored ? Problem.invalid({ field: 'archive', message: 'ended before it was complete' }) : error;
    } finally {
      await file.close();
    }
    return { digest: `sha256:${hash.digest('hex')}`, packedBytes };
  }
}

function toArtifact({
  id,
  digest,
  image,
  command,
  install,
  packedBytes,
  unpackedBytes,
  fileCount,
  createdAt,
}: Rows.Artifact): Artifact {
  return {
    id,
    digest,
    image,
    command,
    install,
    packedBytes: Number(packedBytes),
    unpackedBytes: Number(unpackedBytes),
    fileCount,
    createdAt: createdAt.toISOString(),
  };
}
