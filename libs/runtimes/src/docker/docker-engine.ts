import { once } from 'node:events';
import { addAbortSignal } from 'node:stream';
import { setTimeout as pause } from 'node:timers/promises';
import type { Size } from '@berthage/contracts';
import {
  type ContainerSpec,
  type Engine,
  type EngineEvents,
  type Exec,
  LABELS,
  ResizeRefused,
  type TimedLine,
  type Warn,
} from '../containers/engine';
import { ApiError, jsonLines, unless } from '../containers/json-api';
import { keepWatching } from '../containers/keep-watching';
import { MAX_LINES_PER_READ, timedLines } from '../containers/log-lines';
import { MIB } from '../process/files';
import { StartRefused } from '../runtime';
import { containerConfig, type DockerOptions, memoryConfig } from './container-config';
import { DockerApi } from './docker-api';
import { framesOf, withoutInnerTimestamps } from './frames';

/** The kernel's notice of a kill travels apart from the exit, and can arrive just after it. */
const OOM_EVENT_LAG_MS = 300;

type Labels = Partial<Record<string, string>>;

interface Info {
  Name: string;
  ServerVersion: string;
  Architecture: string;
  CgroupVersion?: string;
  NCPU: number;
  MemTotal: number;
  MemoryLimit: boolean;
  SwapLimit: boolean;
}

interface Inspection {
  HostConfig: { Memory: number };
  State: { Status: string; ExitCode: number; OOMKilled: boolean };
}

/** Docker has deprecated `error`, which engines that imitate it may still send alone. */
interface PullProgress {
  errorDetail?: { message?: string };
  error?: string;
}

const nameOf = (id: string): string => `berthage-${id}`;
const pathOf = (id: string): string => `/containers/${nameOf(id)}`;

export class DockerEngine implements Engine {
  readonly name = 'docker';
  readonly scratchEveryMs = 2000;
  readonly id: string;
  readonly architecture: string;
  readonly bootLines: readonly string[];
  readonly maxWorkerMemoryMib: number;
  private readonly closed = new AbortController();
  private readonly killedForMemory = new Set<string>();
  private events: EngineEvents | undefined;

  private constructor(
    private readonly api: DockerApi,
    private readonly info: Info,
    private readonly options: DockerOptions,
    private readonly warn: Warn,
  ) {
    this.id = `docker-${info.Name}`;
    this.architecture = info.Architecture;
    this.maxWorkerMemoryMib = Math.floor(info.MemTotal / MIB);
    this.bootLines = [
      `Limits: docker ${info.ServerVersion} on cgroup-v${info.CgroupVersion ?? '1'}${info.SwapLimit ? '' : ', which cannot limit swap here'}`,
      `Confinement: a container for each worker, on the network ${options.network}`,
    ];
  }

  static async connect(options: DockerOptions, warn: Warn): Promise<DockerEngine> {
    const api = new DockerApi(options.host);
    await api.negotiate();
    const info = await api.call<Info>('GET', '/info');
    if (!info.MemoryLimit) throw new Error('the engine cannot limit memory');
    const { network } = options;
    if (!(await api.call('GET', `/networks/${encodeURIComponent(network)}`).catch(unless(404))))
      await api.call('POST', '/networks/create', { body: { Name: network, CheckDuplicate: true } }).catch(unless(409));
    return new DockerEngine(api, info, options, warn);
  }

  watch(events: EngineEvents): Promise<void> {
    this.events = events;
    return keepWatching((synced, signal) => this.follow(events, synced, signal), this.closed.signal, this.warn);
  }

  async create(spec: ContainerSpec, signal: AbortSignal): Promise<void> {
    const call = {
      query: { name: nameOf(spec.id) },
      body: containerConfig(spec, this.options, this.info.NCPU),
      signal,
    };
    try {
      if (!(await this.api.call('POST', '/containers/create', call).catch(unless(404)))) {
        await this.pull(spec.image, signal);
        await this.api.call('POST', '/containers/create', call);
      }
      await this.api.call('POST', `${pathOf(spec.id)}/start`, { signal });
    } catch (error) {
      throw error instanceof ApiError ? new StartRefused(`Docker refused its container: ${error.message}`) : error;
    }
  }

  /** Docker answers once the cgroup has the new limit, and puts the old one back if that failed. */
  async grow(id: string, size: Size): Promise<void> {
    try {
      await this.api.call('POST', `${pathOf(id)}/update`, { body: memoryConfig(size) });
    } catch (error) {
      throw error instanceof ApiError ? new ResizeRefused(`Docker refused the new limit: ${error.message}`) : error;
    }
    this.events?.changed(id, size.memoryMib, { phase: 'running' });
  }

  async exec(id: string, { script, stdin, stdout, signal }: Exec): Promise<boolean> {
    const body = {
      Cmd: ['/bin/sh', '-c', script],
      AttachStdin: stdin !== undefined,
      AttachStdout: true,
      AttachStderr: true,
    };
    const { Id } = await this.api.call<{ Id: string }>('POST', `${pathOf(id)}/exec`, { body, signal });
    const socket = addAbortSignal(signal, await this.api.upgrade('POST', `/exec/${Id}/start`, { body: {}, signal }));
    stdin?.pipe(socket, { end: false });
    for await (const { stream, bytes } of framesOf(socket))
      if (stream === 'stdout' && stdout?.write(bytes) === false) await once(stdout, 'drain', { signal });
    for (; ; await pause(50, undefined, { signal })) {
      const { Running, ExitCode } = await this.api.call<{ Running: boolean; ExitCode: number }>(
        'GET',
        `/exec/${Id}/json`,
      );
      if (!Running) return ExitCode === 0;
    }
  }

  async stop(id: string, graceMs: number): Promise<void> {
    const action = graceMs > 0 ? 'stop' : 'kill';
    const query = graceMs > 0 ? { t: Math.ceil(graceMs / 1000) } : {};
    if ((await this.api.call('POST', `${pathOf(id)}/${action}`, { query }).catch(unless(304, 404, 409))) === null)
      return;
    // It was not running. One that never did has no exit to wait for.
    const status = (await this.inspect(id))?.State.Status;
    if (status !== undefined && status !== 'created') return;
    await this.remove(id);
    this.events?.gone(id);
  }

  async readLogs(id: string, since: string | undefined): Promise<TimedLine[]> {
    const query = {
      stdout: true,
      stderr: true,
      timestamps: true,
      tail: MAX_LINES_PER_READ,
      since: since && Math.floor(Date.parse(since) / 1000),
    };
    const response = await this.api.open('GET', `${pathOf(id)}/logs`, { query });
    return timedLines(withoutInnerTimestamps(framesOf(response)));
  }

  /** Docker can cap a container's disk only on XFS with project quotas, and tmpfs would count as memory. */
  async measureScratch(): Promise<Map<string, number>> {
    return new Map((await this.list({ size: true })).map(({ id, writtenBytes }) => [id, writtenBytes / MIB]));
  }

  async remove(id: string): Promise<void> {
    await this.api.call('DELETE', pathOf(id), { query: { force: true, v: true } }).catch(unless(404, 409));
    this.killedForMemory.delete(id);
  }

  close(): void {
    this.closed.abort();
  }

  /** The stream is opened before the listing, so that nothing falls between them. */
  private async follow(events: EngineEvents, synced: () => void, signal: AbortSignal): Promise<void> {
    // The engine may have been upgraded since the last watch ended.
    await this.api.negotiate();
    const filters = this.filters({ type: ['container'], event: ['start', 'oom', 'die', 'destroy'] });
    const stream = await this.api.open('GET', '/events', { query: { filters }, signal });
    const beganAt = Date.now();
    const ids = (await this.list({ all: true })).map(({ id }) => id);
    for (const id of ids) await this.report(id);
    events.listed(new Set(ids), beganAt);
    synced();

    try {
      for await (const { Action, Actor } of jsonLines<{ Action: string; Actor: { Attributes: Labels } }>(stream)) {
        const id = Actor.Attributes[LABELS.worker] ?? '';
        if (Action === 'oom') {
          // The victim may be a child, and a worker is stopped whole.
          this.killedForMemory.add(id);
          void this.stop(id, 0).catch(() => undefined);
        } else if (Action === 'die' && Actor.Attributes.exitCode === '137' && !this.killedForMemory.has(id)) {
          void pause(OOM_EVENT_LAG_MS)
            .then(() => this.report(id))
            .catch(() => stream.destroy());
        } else await this.report(id);
      }
    } catch (error) {
      if (!signal.aborted) throw error;
    }
  }

  private async report(id: string): Promise<void> {
    const found = await this.inspect(id);
    if (found === undefined || found.State.Status === 'removing') return this.events?.gone(id);
    const { Status, ExitCode: exitCode, OOMKilled } = found.State;
    const memoryMib = found.HostConfig.Memory / MIB;
    if (Status !== 'exited' && Status !== 'dead')
      return this.events?.changed(id, memoryMib, { phase: Status === 'created' ? 'pending' : 'running' });
    const kernelKill = OOMKilled || this.killedForMemory.has(id) ? 'own_limit' : 'none';
    this.events?.changed(id, memoryMib, { phase: 'ended', ending: { exitCode, kernelKill } });
  }

  private async pull(image: string, signal: AbortSignal): Promise<void> {
    // With no tag, Docker would pull every one.
    const query = { fromImage: image, tag: /[:@][^/]+$/.test(image) ? undefined : 'latest' };
    try {
      const progress = await this.api.open('POST', '/images/create', { query, signal });
      for await (const { errorDetail, error } of jsonLines<PullProgress>(progress)) {
        const failure = errorDetail?.message ?? error;
        if (failure !== undefined) throw new Error(failure);
      }
    } catch (error) {
      throw new StartRefused(`the image ${image} could not be pulled: ${(error as Error).message}`);
    }
  }

  private inspect(id: string): Promise<Inspection | undefined> {
    return this.api.call<Inspection>('GET', `${pathOf(id)}/json`).catch(unless(404));
  }

  private async list(query: { all?: true; size?: true }): Promise<{ id: string; writtenBytes: number }[]> {
    const found = await this.api.call<{ Labels: Labels; SizeRw?: number }[]>('GET', '/containers/json', {
      query: { ...query, filters: this.filters() },
    });
    return found.map(({ Labels, SizeRw = 0 }) => ({ id: Labels[LABELS.worker] ?? '', writtenBytes: SizeRw }));
  }

  private filters(more: Record<string, string[]> = {}): string {
    return JSON.stringify({ label: [`${LABELS.installation}=${this.options.installationId}`], ...more });
  }
}
