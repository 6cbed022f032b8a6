import { execFileSync } from 'node:child_process';
import { type Client, UnreachableError } from '@berthage/client';
import { type Artifact, countOf, type DeploymentSource, formatBytes } from '@berthage/contracts';
import { Failure } from '../failure';
import type { Environment } from '../invocation';
import type { Progress } from '../terminal/progress';
import { plain } from '../terminal/text';
import { bundleOf } from './bundle';
import { pack } from './pack';
import { withShippedSdks } from './shipped-sdks';

export async function uploadFolder(
  client: Client,
  projectId: string,
  folder: string,
  progress?: Progress,
): Promise<Artifact> {
  const bundle = bundleOf(folder);
  for (const note of bundle.notes) progress?.print(plain(note));
  const files = withShippedSdks(bundle.files);
  const total = files.reduce((sum, { bytes }) => sum + bytes, 0);
  const line = `Uploading ${countOf(files.length, 'file')} (${formatBytes(total)})`;
  let sent = 0;
  let packingError: unknown;
  async function* body(): AsyncGenerator<Buffer> {
    try {
      yield* pack(files, (bytes) => progress?.update(line, `: ${Math.floor((100 * (sent += bytes)) / total)}%`));
    } catch (error) {
      throw (packingError = error);
    }
  }
  try {
    return await client.call('uploadArtifact', { projectId, body: body() });
  } catch (error) {
    if (error instanceof UnreachableError && error.reason === 413)
      throw new Failure(`${error.message} This upload is ${formatBytes(total)} before compression.`);
    // A body that cannot be read looks to the client like a broken connection.
    throw error instanceof UnreachableError && packingError instanceof Error && packingError.name !== 'AbortError'
      ? packingError
      : error;
  }
}

/** The commit that the folder is on, if it is in a git repository. */
export function gitSourceOf(folder: string, env: Environment): DeploymentSource | undefined {
  const git = (...args: string[]): string =>
    execFileSync('git', args, { cwd: folder, env, encoding: 'utf8', stdio: ['ignore', 'pipe', 'ignore'] }).trim();
  try {
    const ref = git('rev-parse', '--abbrev-ref', 'HEAD');
    return {
      commit: git('rev-parse', 'HEAD'),
      ref: ref === 'HEAD' ? undefined : ref,
      message: git('log', '-1', '--format=%s').slice(0, 500).toWellFormed() || undefined,
    };
  } catch {
    return undefined;
  }
}
