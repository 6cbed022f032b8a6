import { cpSync, existsSync, statSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { ApiError, type Client, UnreachableError } from '@berthage/client';
import { type BundleFile, listFiles } from '../bundle/list-files';
import { NODE_SDK, sdksFor } from '../bundle/shipped-sdks';
import type { Context } from '../context';
import { Failure } from '../failure';
import { findManifestFolder, readManifest } from '../manifest';
import { paint, plain } from '../terminal/text';
import { LocalWorker, type Target } from './local-worker';

const LOOK_EVERY_MS = 250;

const say = (text: string): void => console.error(paint('cyan', `berthage dev: ${plain(text)}`, process.stderr));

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
      say('draining; press Ctrl-C again to cut the open steps off');
      quit.abort();
    });
  }
  process.on('exit', () => worker?.kill());

  while (!quit.signal.aborted) {
    const seen = fingerprintOf(folder);
    const waitForChange = async (orUntil: () => boolean = () => false): Promise<void> => {
      while (!quit.signal.aborted && !orUntil() && fingerprintOf(folder) === seen) await pause(LOOK_EVERY_MS);
    };
    try {
      provideNodeSdk(folder);
      const started = (worker = await LocalWorker.start(client, target, folder, readManifest(folder).command));
      say(`started ${started.id}`);
      await waitForChange(() => started.ending !== undefined);
      const { ending } = started;
      if (ending === undefined && fingerprintOf(folder) !== seen) say('a file changed; restarting');
      await started.stop();
      if (ending === undefined) continue;
      // A worker that a run killed is replaced at once, as it would be in production.
      if (!(await started.wasReady())) throw new Failure(`the worker ${ending} before it was ready`);
      say(`the worker ${ending}; restarting`);
    } catch (error) {
      if (!(error instanceof Failure || error instanceof UnreachableError)) throw error;
      say(`${error.message.replace(/\.$/, '')}; waiting for ${error instanceof Failure ? 'a change' : 'the server'}`);
      await (error instanceof Failure ? waitForChange() : pause(2000));
    }
  }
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
    const paths = [...ownFiles(folder).map(({ source }) => source), join(folder, '.env')];
    return paths.map((path) => `${path} ${statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? ''}`).join('\n');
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
