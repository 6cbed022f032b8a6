import type * as wire from '@berthage/contracts';
import type { Workflow } from '../definitions.js';
import { BerthageError } from './errors.js';
import { RunHandle } from './run-handle.js';
import { segment, Transport } from './transport.js';
import type { ClientOptions, InputOf, ListOptions, OutputOf, RunSummary, StartOptions } from './types.js';

const RUNS_PER_PAGE = 100;

type Untyped = Workflow<unknown>;
type StartArguments<Input> = undefined extends Input
  ? [input?: Input, options?: StartOptions]
  : [input: Input, options?: StartOptions];

interface Target {
  projectPath: string;
  environment: string;
}

/** Starts and finds the runs of one environment. Pass a workflow's type, as in `start<typeof review>`, to have yours checked. */
export class Berthage {
  readonly #transport: Transport;
  readonly #project: string | undefined;
  readonly #environment: string | undefined;
  #target: Target | undefined;

  constructor({ url, token, project, environment }: ClientOptions) {
    this.#transport = new Transport(url, token);
    this.#project = project;
    this.#environment = environment;
  }

  async start<W extends Workflow = Untyped>(
    workflow: string,
    ...given: StartArguments<InputOf<W>>
  ): Promise<RunHandle<OutputOf<W>>> {
    const [input, { signal, idempotencyKey, ...fields } = {}] = given as [unknown, StartOptions?];
    const { projectPath, environment } = (this.#target ??= await this.#findTarget(signal));
    const path = `${projectPath}/environments/${segment(environment)}/runs`;
    const body = { ...fields, workflow, input };
    return this.run<W>((await this.#transport.json<wire.Run>({ path, body, signal, idempotencyKey })).id);
  }

  /** A run that has been started already. This makes no request. */
  run<W extends Workflow = Untyped>(id: string): RunHandle<OutputOf<W>> {
    if (typeof id !== 'string') throw new TypeError(`A run's id must be a string, not ${typeof id}.`);
    return new RunHandle(this.#transport, id);
  }

  /** The runs that match, newest first. It fetches a page at a time, as you read on. */
  async *list({ signal, ...filter }: ListOptions = {}): AsyncGenerator<RunSummary, void> {
    const { projectPath, environment } = (this.#target ??= await this.#findTarget(signal));
    let cursor: string | undefined;
    do {
      const query = { environment, limit: RUNS_PER_PAGE, ...filter, cursor };
      const page = await this.#transport.json<wire.Page<wire.RunSummary>>({
        path: `${projectPath}/runs`,
        query,
        signal,
      });
      yield* page.items;
      cursor = page.nextCursor ?? undefined;
    } while (cursor !== undefined);
  }

  async #findTarget(signal: AbortSignal | undefined): Promise<Target> {
    const own =
      this.#project === undefined || this.#environment === undefined
        ? (await this.#transport.json<wire.Me>({ path: '/me', signal })).credential
        : undefined;
    const project = this.#project ?? own?.projectId;
    if (!project)
      throw new TypeError("This token is not one project's, so give the client a project, such as 'acme/docs'.");
    return {
      projectPath: `/projects/${segment(project.startsWith('prj_') ? project : await this.#findProjectId(project, signal))}`,
      environment: this.#environment ?? own?.environment ?? 'production',
    };
  }

  async #findProjectId(name: string, signal: AbortSignal | undefined): Promise<string> {
    const slash = name.indexOf('/');
    const query = { org: slash === -1 ? undefined : name.slice(0, slash), slug: name.slice(slash + 1) };
    const { items } = await this.#transport.json<wire.Page<wire.Project>>({ path: '/projects', query, signal });
    const [project, another] = items;
    if (project === undefined) throw new BerthageError('NOT_FOUND', `This token sees no project ${name}.`, 404);
    if (another) throw new TypeError(`Several organizations have a project ${name}. Write ${project.org}/${name}.`);
    return project.id;
  }
}
