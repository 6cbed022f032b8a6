import { Writable } from 'node:stream';
import { setTimeout as pause } from 'node:timers/promises';
import type { Resources, Size } from '@berthage/contracts';
import {
  type ContainerSpec,
  type Engine,
  type EngineEvents,
  type Exec,
  LABELS,
  type Progress,
  ResizeRefused,
  SCRATCH,
  type TimedLine,
  type Warn,
} from '../containers/engine';
import { ApiError, type Connect, JsonApi, jsonLines, unless } from '../containers/json-api';
import { keepWatching, WATCH_MS, withDeadline } from '../containers/keep-watching';
import { MAX_LINES_PER_READ, timedLines } from '../containers/log-lines';
import { endAll } from '../containers/scripts';
import type { ProjectPicker } from '../runtime';
import { connectionFrom } from './connection';
import { execInPod } from './exec';
import { CONTAINER, type KubernetesOptions, nameOf, namespaceOf, resizePatch } from './manifests';
import { memoryLimitOf, type Pod, type PodHistory, progressOf, pullFailureOf } from './pod-progress';
import { PodStarter } from './pod-starter';
import { pullSecretManifest } from './pull-secret';

/** The server ends a sound watch well before Berthage would take it for dead. */
const WATCH_SECONDS = (0.75 * WATCH_MS) / 1000;
const LOGS_TIMEOUT_MS = 10_000;
const MEASURE_TIMEOUT_MS = 5000;
const ENDS_WITHIN_MS = 30_000;
const LOOK_EVERY_MS = 250;

interface KnownPod extends PodHistory {
  namespace: string;
  phase: Progress['phase'];
}

type WatchEvent = { type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; object: Pod } | { type: 'ERROR' };

export class KubernetesEngine implements Engine {
  readonly name = 'kubernetes';
  readonly id = 'kubernetes';
  /** Nodes come and go, so it is the scheduler that says what fits. */
  readonly maxWorkerMemoryMib = null;
  readonly scratchEveryMs = 15_000;
  readonly architecture: string;
  readonly bootLines: readonly string[];
  private readonly api: JsonApi;
  private readonly starter: PodStarter;
  private readonly closed = new AbortController();
  private readonly pods = new Map<string, KnownPod>();
  /** Until the watch shows the deletion, it may still bring older news of these. */
  private readonly removed = new Set<string>();
  private events: EngineEvents | undefined;
  private resourceVersion: string | undefined;

  private constructor(
    private readonly connection: Connect,
    version: string,
    private readonly options: KubernetesOptions,
    private readonly warn: Warn,
  ) {
    this.api = new JsonApi(connection);
    const countPods = (namespace: string): number =>
      [...this.pods.values()].filter((pod) => pod.namespace === namespace).length;
    this.starter = new PodStarter(this.api, options, countPods);
    this.architecture = options.nodeSelector['kubernetes.io/arch'] ?? 'any';
    this.bootLines = [
      `Limits: kubernetes ${version}`,
      `Confinement: a restricted pod for each worker, in a namespace ${options.namespacePrefix}-prj-… for each project`,
    ];
  }

  static async connect(options: KubernetesOptions, warn: Warn): Promise<KubernetesEngine> {
    // A file that cannot be read should stop the boot, not the first rollout.
    pullSecretManifest(options.pullSecretFiles);
    const connection = connectionFrom(options.kubeconfig);
    const { gitVersion } = await new JsonApi(connection).call<{ gitVersion: string }>('GET', '/version');
    return new KubernetesEngine(connection, gitVersion, options, warn);
  }

  watch(events: EngineEvents): Promise<void> {
    this.events = events;
    return keepWatching((synced, signal) => this.follow(events, synced, signal), this.closed.signal, this.warn);
  }

  create(spec: ContainerSpec, signal: AbortSignal): Promise<void> {
    this.pods.set(spec.id, { namespace: namespaceOf(spec.projectId, this.options), phase: 'pending' });
    return this.starter.start(spec, signal);
  }

  /** The ResourceQuota is brought up to date first, since the project's quota may have risen since a pod last started. */
  async grow(id: string, size: Size, projectLimit: Resources): Promise<void> {
    const headers = { 'content-type': 'application/strategic-merge-patch+json' };
    try {
      await this.starter.applyQuota(this.pods.get(id)?.namespace ?? 'none', projectLimit);
      await this.api.call('PATCH', `${this.pathOf(id)}/resize`, { body: resizePatch(size), headers });
    } catch (error) {
      if (!(error instanceof ApiError) || ![400, 403, 404, 405, 422].includes(error.status)) throw error;
      // A cluster that is too old has no such subresource.
      const hint = error.status === 404 ? ' (resizing a pod takes Kubernetes 1.33 or later)' : '';
      throw new ResizeRefused(`Kubernetes refused to resize its pod${hint}: ${error.message}`);
    }
  }

  async exec(id: string, exec: Exec): Promise<boolean> {
    return execInPod(await this.connection(), this.pathOf(id), exec);
  }

  /**
   * The pod is ended from inside. Deleting it would take its last logs too, and a deadline would give it the long grace
   * that is meant for an eviction. Only a pod that has no shell, or that lives on, is deleted.
   */
  async stop(id: string, graceMs: number): Promise<void> {
    const pod = this.pods.get(id);
    if (pod !== undefined && pod.phase !== 'pending') {
      pod.isBeingStopped = true;
      const isRunning = (): boolean => this.pods.get(id)?.phase === 'running';
      await withDeadline(this.closed.signal, graceMs + ENDS_WITHIN_MS, async (signal) => {
        if (!(await this.exec(id, { script: endAll(graceMs), signal }))) return;
        while (isRunning()) await pause(LOOK_EVERY_MS, undefined, { signal });
      }).catch(() => undefined);
      if (!isRunning() || this.closed.signal.aborted) return;
      const query = { gracePeriodSeconds: Math.max(1, Math.ceil(graceMs / 1000)) };
      if (await this.api.call('DELETE', this.pathOf(id), { query }).catch(unless(404))) return;
    }
    await this.remove(id);
    this.events?.gone(id);
  }

  async readLogs(id: string, since: string | undefined): Promise<TimedLine[]> {
    const query = { container: CONTAINER, timestamps: true, tailLines: MAX_LINES_PER_READ, sinceTime: since };
    const response = await this.api.open('GET', `${this.pathOf(id)}/log`, {
      query,
      signal: AbortSignal.timeout(LOGS_TIMEOUT_MS),
    });
    // Kubernetes merges the two streams.
    return timedLines(response.map((bytes: Buffer) => ({ stream: 'stdout', bytes })));
  }

  /** The API has no figure for a volume, so each pod is asked in turn. One whose image has no shell is left to the kubelet. */
  async measureScratch(ids: readonly string[]): Promise<Map<string, number>> {
    const used = new Map<string, number>();
    for (const id of ids) {
      let printed = '';
      const write = (chunk: Buffer, _: string, done: () => void): void => {
        // The programs of a tenant's own image could print without end.
        printed = (printed + chunk.toString()).slice(0, 20);
        done();
      };
      // It fails if files vanish while it counts, and still prints its total.
      await withDeadline(this.closed.signal, MEASURE_TIMEOUT_MS, (signal) =>
        this.exec(id, { script: `du -skx ${SCRATCH}`, stdout: new Writable({ write }), signal }),
      ).catch(() => false);
      const kib = /^(\d+)\t/.exec(printed)?.[1];
      if (kib !== undefined) used.set(id, Number(kib) / 1024);
    }
    return used;
  }

  /** With no grace, since a pod whose node is gone would stay Terminating, and count against the quota. */
  async remove(id: string): Promise<void> {
    if (!this.pods.has(id)) return;
    this.removed.add(id);
    try {
      const deleted = await this.api
        .call('DELETE', this.pathOf(id), { query: { gracePeriodSeconds: 0 } })
        .catch(unless(404));
      if (deleted === undefined) this.removed.delete(id);
      this.pods.delete(id);
    } catch (error) {
      this.removed.delete(id);
      throw error;
    }
  }

  async removeProjectsBut(keep: ProjectPicker): Promise<void> {
    const { items } = await this.api.call<{ items: { metadata: Pod['metadata'] }[] }>('GET', '/api/v1/namespaces', {
      query: this.selector,
    });
    const projectIds = items.flatMap(({ metadata }) =>
      metadata.deletionTimestamp ? [] : (metadata.labels?.[LABELS.project] ?? []),
    );
    const kept = new Set(await keep(projectIds));
    for (const projectId of projectIds.filter((id) => !kept.has(id)))
      await this.api
        .call('DELETE', `/api/v1/namespaces/${namespaceOf(projectId, this.options)}`)
        .catch(unless(404, 409));
  }

  close(): void {
    this.closed.abort();
  }

  /** Goes on from the last version seen. If the server no longer has that one, it lists again. */
  private async follow(events: EngineEvents, synced: () => void, signal: AbortSignal): Promise<void> {
    if (this.resourceVersion === undefined) {
      const beganAt = Date.now();
      const { items, metadata } = await this.api.call<{ items: Pod[] } & Pick<Pod, 'metadata'>>('GET', '/api/v1/pods', {
        query: this.selector,
      });
      const ids = new Set(items.map((pod) => this.report(pod, false)));
      for (const id of this.removed) if (!ids.has(id)) this.removed.delete(id);
      events.listed(ids, beganAt);
      this.resourceVersion = metadata.resourceVersion;
    }
    const { resourceVersion } = this;
    const query = {
      ...this.selector,
      resourceVersion,
      watch: true,
      allowWatchBookmarks: true,
      timeoutSeconds: WATCH_SECONDS,
    };
    const stream = await this.api.open('GET', '/api/v1/pods', { query, signal }).catch((error: unknown) => {
      if (error instanceof ApiError && error.status !== 429) this.resourceVersion = undefined;
      throw error;
    });
    synced();
    for await (const event of jsonLines<WatchEvent>(stream)) {
      this.resourceVersion = event.type === 'ERROR' ? undefined : event.object.metadata.resourceVersion;
      if (event.type === 'ERROR') return;
      if (event.type !== 'BOOKMARK') this.report(event.object, event.type === 'DELETED');
    }
  }

  /** Returns its worker's id. */
  private report(pod: Pod, isDeleted: boolean): string {
    const { namespace, labels = {} } = pod.metadata;
    const id = labels[LABELS.worker] ?? '';
    if (isDeleted ? this.removed.delete(id) : this.removed.has(id)) return id;
    // Anyone who may create pods elsewhere in the cluster could copy the labels.
    if (namespace !== namespaceOf(labels[LABELS.project] ?? '', this.options)) return id;
    const known = this.pods.get(id);
    const history = { isBeingStopped: known?.isBeingStopped, pullFailure: pullFailureOf(pod) ?? known?.pullFailure };
    const progress = progressOf(pod, this.options.scratchMib, { ...history, isDeleted });
    this.pods.set(id, { ...history, namespace, phase: progress.phase });
    this.events?.changed(id, memoryLimitOf(pod), progress);
    return id;
  }

  private get selector(): { labelSelector: string } {
    return { labelSelector: `${LABELS.installation}=${this.options.installationId}` };
  }

  private pathOf(id: string): string {
    return `/api/v1/namespaces/${this.pods.get(id)?.namespace ?? 'none'}/pods/${nameOf(id)}`;
  }
}
