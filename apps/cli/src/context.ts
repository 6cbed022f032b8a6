import { type Answer, Client } from '@berthage/client';
import { MANIFEST_FILE, type Page, type Project } from '@berthage/contracts';
import { Command } from 'commander';
import { EXIT, Failure, UsageFailure } from './failure';
import type { Environment, Invocation } from './invocation';
import { findLogin } from './login';
import { hasTerminal } from './private-input';
import { Progress } from './terminal/progress';

interface GlobalOptions {
  project?: string;
  output?: 'text' | 'json';
  json?: boolean;
}

/** The root of the command tree, where each action finds the invocation that it runs in. */
export class Program extends Command {
  constructor(readonly invocation: Invocation) {
    super('berthage');
  }
}

/** What every command needs: the server, the project, and the way to print. */
export class Context {
  readonly isJson: boolean;
  readonly env: Environment;
  readonly console: Console;
  private connected: Client | undefined;

  constructor(
    readonly invocation: Invocation,
    readonly options: GlobalOptions,
  ) {
    this.env = invocation.io.env;
    this.console = invocation.console;
    this.isJson = options.json === true || options.output === 'json';
  }

  get client(): Client {
    if (this.connected) return this.connected;
    const { url, token } = findLogin(this.env);
    return (this.connected = new Client(url, token));
  }

  /** From `--project`, or else from the manifest at or above `folder`, or else the service token's own. */
  async projectId(folder = this.invocation.path('.')): Promise<string> {
    const { client } = this;
    const name =
      this.options.project ?? (await projectInManifest(folder)) ?? (await client.call('me', {})).credential.projectId;
    if (name === null)
      throw new UsageFailure(
        `Which project? Pass --project, or run this in a folder whose ${MANIFEST_FILE} names one.`,
      );
    if (name.startsWith('prj_')) return name;
    const project = await findProject(client, name);
    if (project === undefined)
      throw new Failure(`There is no project ${name} that you can see. "berthage project create ${name}" creates it.`);
    return project.id;
  }

  /** From `--org`, or else the project's, or else the only one in which the user has a role. */
  async org(given: string | undefined): Promise<string> {
    if (given !== undefined) return given;
    if ((this.options.project ?? (await projectInManifest(this.invocation.path('.')))) !== undefined)
      return (await this.client.call('getProject', { projectId: await this.projectId() })).org;
    const [only, ...others] = new Set((await this.client.call('me', {})).roles.map(({ org }) => org));
    if (only !== undefined && others.length === 0) return only;
    throw new UsageFailure(`Which organization? Pass --org. Yours are: ${[only ?? 'none', ...others].join(', ')}.`);
  }

  /** With `--json`, prints the API's own text. */
  print<Body>({ body, text }: Pick<Answer<Body>, 'body' | 'text'>, render: (body: Body) => string): void {
    const output = this.isJson ? text : render(body);
    if (output !== '') this.console.log(output);
  }

  printAll<Item>(items: Item[], render: (items: Item[]) => string): void {
    const page: Page<Item> = { items, nextCursor: null };
    this.print({ body: items, text: JSON.stringify(page) }, render);
  }

  /** For people only: it never reaches the standard output of `--json`. */
  say(text: string): void {
    this.console[this.isJson ? 'error' : 'log'](text);
  }

  /** Lets the command go on, and makes it exit with a failure. */
  markFailed(): void {
    this.invocation.exitCode = EXIT.failed;
  }

  async withProgress<Result>(work: (progress: Progress) => Promise<Result>): Promise<Result> {
    const progress = new Progress(this.invocation, this.isJson);
    try {
      return await work(progress);
    } finally {
      progress.stop();
    }
  }

  async confirm(question: string, isAgreed: boolean | undefined): Promise<void> {
    if (isAgreed) return;
    const { io } = this.invocation;
    if (!hasTerminal(io)) {
      throw new Failure('Nothing was changed: there is no terminal to ask on. Pass --yes to go ahead.', EXIT.usage);
    }
    const { confirm } = await import('@clack/prompts');
    if ((await confirm({ message: question, initialValue: false, input: io.stdin, output: io.stderr })) !== true)
      throw new Failure('Nothing was changed.', EXIT.usage);
  }
}

/** Wraps a handler as a commander action, which gets its arguments, then its options, then the command. */
export function act(
  handler: (context: Context, ...args: never[]) => Promise<void> | void,
): (...args: unknown[]) => Promise<void> | void {
  return (...args) => {
    const command = args.at(-1) as Command;
    return handler(new Context(programOf(command).invocation, command.optsWithGlobals()), ...(args as never[]));
  };
}

function programOf(command: Command): Program {
  if (command instanceof Program) return command;
  if (command.parent === null) throw new Error(`The command ${command.name()} belongs to no program.`);
  return programOf(command.parent);
}

export function splitProjectName(name: string): { org: string | undefined; slug: string } {
  const slash = name.indexOf('/');
  return { org: slash === -1 ? undefined : name.slice(0, slash), slug: name.slice(slash + 1) };
}

export async function findProject(client: Client, name: string): Promise<Project | undefined> {
  const { items } = await client.call('listProjects', { query: splitProjectName(name) });
  if (items.length > 1)
    throw new UsageFailure(
      `Several projects are named ${name}: ${items.map(({ org, slug }) => `${org}/${slug}`).join(', ')}. Say which.`,
    );
  return items[0];
}

async function projectInManifest(start: string): Promise<string | undefined> {
  const { findManifestFolder, readManifest } = await import('./manifest');
  const folder = findManifestFolder(start);
  return folder && readManifest(folder).project;
}
