import { cpSync, existsSync, statSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { ApiError, type Client, UnreachableError } from '@berthage/client';
import { type BundleFile, listFiles } from '../bundle/list-files';
import { NODE_SDK, sdksFor } from '../bundle/shipped-sdks';
import type { Context } from '../context';
import { Failure } from '../failure';
import { findManifestFolder, readManifest } from '../manifest';
import { build } from './build';
import { LocalWorker, type Target } from './local-worker';
import { say, sayBelowOutput } from './say';
import { tellOfWaits } from './tell-of-waits';

const LOOK_EVERY_MS = 250;

/** Keeps one worker running on the folder's present files, until a signal. */
export async function develop(context: Context, dir: string | undefined, environment: string): Promise<void> {
  const folder = resolve(dir ?? findManifestFolder('.') ?? '.');
  readManifest(folder);
  const { client } = context;
  const target = { projectId: await context.projectId(folder), environment };
  await requireEnvironment(client, target);
  say(`try it with: berthage run WORKFLOW --env ${environment}`);

  let worker: LocalWorker | undefined;
  const quit = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
    process.on(signal, () => {
      if (quit.signal.aborted) return worker?.kill();
      sayBelowOutput('draining; press Ctrl-C again to cut the open steps off');
      quit.abort();
    });
  }
  process.on('exit', () => worker?.kill());
  void tellOfWaits(client, target, quit.signal);

  const isQuitting = (): boolean => quit.signal.aborted;
  while (!isQuitting()) {
    const { seen, failure } = await buildPresentFiles(folder, quit.signal);
    if (isQuitting()) break;
    const waitForChange = async (orUntil: () => boolean = () => false): Promise<void> => {
      while (!isQuitting() && !orUntil() && fingerprintOf(folder) === seen) await pause(LOOK_EVERY_MS);
    };
    try {
      if (failure) throw failure;
      const started = (worker = await LocalWorker.start(client, target, folder, readManifest(folder).command));
      say(`started ${started.id}`);
      await waitForChange(() => started.ending !== undefined);
      const { ending } = started;
      if (ending === undefined) {
        if (!isQuitting()) sayBelowOutput('a file changed; restarting');
        sayBelowOutput(`the worker ${await started.stop()}`);
        continue;
      }
      // A worker that a run killed, or that drained itself, is replaced at once, as it would be in production.
      if (!(await started.wasReady())) throw new Failure(`the worker ${ending} before it was ready`);
      sayBelowOutput(`the worker ${ending}; restarting`);
    } catch (error) {
      if (!(error instanceof Failure || error instanceof UnreachableError)) throw error;
      const awaited = error instanceof Failure ? 'a change' : 'the server';
      sayBelowOutput(`${error.message.replace(/\.$/, '')}; waiting for ${awaited}`);
      await (error instanceof Failure ? waitForChange() : pause(2000));
    }
  }
}

/** Makes the folder ready to run. `seen` is the fingerprint of the files that this was done for. */
async function buildPresentFiles(folder: string, quit: AbortSignal): Promise<{ seen: string; failure?: Failure }> {
  const seen = fingerprintOf(folder);
  try {
    provideNodeSdk(folder);
  } catch (error) {
    if (error instanceof Failure) return { seen, failure: error };
    throw error;
  }
  const first = await build(folder, quit);
  if (quit.aborted || fingerprintOf(folder) === seen) return { seen, failure: first };
  // Either a file was saved meanwhile, which takes another build, or the build's output is not ignored. That output must
  // not count as a change, or the worker would restart for ever.
  const failure = await build(folder, quit);
  return { seen: fingerprintOf(folder), failure };
}

async function requireEnvironment(client: Client, { projectId, environment: name }: Target): Promise<void> {
  try {
    await client.call('getEnvironment', { projectId, environment: name });
  } catch (error) {
    if (!(error instanceof ApiError && error.problem.code === 'NOT_FOUND')) throw error;
    await client
      .call('createEnvironment', { projectId, body: { name, hosting: 'customer' } })
      .catch((refusal: unknown) => {
        if (!(refusal instanceof ApiError && refusal.problem.code === 'FORBIDDEN')) throw refusal;
        throw new Failure(
          `There is no environment ${name}. An admin can add it: berthage env create ${name} --hosting customer`,
        );
      });
    say(`created the customer-hosted environment ${name}`);
  }
}

function ownFiles(folder: string): BundleFile[] {
  return listFiles(folder, { leavesOut: /(^|\/)node_modules$/ });
}

function fingerprintOf(folder: string): string {
  try {
    const files = ownFiles(folder).map(({ source }) => `${source} ${statSync(source).mtimeMs}`);
    // For .env the ctime is used, because it also changes when a file that could not be read is given other
    // permissions.
    return [...files, statSync(join(folder, '.env'), { throwIfNoEntry: false })?.ctimeMs].join('\n');
  } catch (error) {
    // A file went while it was being listed, or a link leads nowhere.
    return String(error);
  }
}

/** Node finds a package only in a node_modules folder, so the SDK that a deploy would add is copied there. */
function provideNodeSdk(folder: string): void {
  if (!sdksFor(ownFiles(folder)).includes(NODE_SDK)) return;
  for (let above = folder; ; above = dirname(above)) {
    if (existsSync(join(above, NODE_SDK.inBundle))) return;
    if (above === dirname(above)) break;
  }
  cpSync(NODE_SDK.source, join(folder, NODE_SDK.inBundle), { recursive: true });
  say(`copied the SDK to ${NODE_SDK.inBundle}`);
}
