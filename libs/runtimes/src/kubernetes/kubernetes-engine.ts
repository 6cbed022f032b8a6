import type { RequestOptions } from 'node:https';
import { Writable } from 'node:stream';
import { setTimeout as pause } from 'node:timers/promises';
import type { Resources, Size } from '@berthage/contracts';
import {
  type ContainerSpec,
  type Engine,
  type EngineEvents,
  type Exec,
  LABELS,
  ResizeRefused,
  SCRATCH,
  type TimedLine,
  type Warn,
} from '../containers/engine';
import { ApiError, JsonApi, jsonLines, unless } from '../containers/json-api';
import { keepWatching, withDeadline } from '../containers/keep-watching';
import { MAX_LINES_PER_READ, timedLines } from '../containers/log-lines';
import { type ProjectPicker, StartRefused } from '../runtime';
import { connectionFrom } from './connection';
import { execInPod } from './exec';
import {
  CONTAINER,
  type KubernetesOptions,
  nameOf,
  namespaceManifest,
  namespaceOf,
  networkPolicyManifest,
  podManifest,
  quotaManifest,
  resizePatch,
  secretManifest,
} from './manifests';
import { memoryLimitOf, type Pod, progressOf } from './pod-progress';

const WATCH_SECONDS = 300;
const LOGS_TIMEOUT_MS = 10_000;
const MEASURE_TIMEOUT_MS = 5000;
/** The controller manager takes a moment to fill a new namespace, and to count a pod that has gone. */
const SETTLING = /exceeded quota|status unknown for quota|serviceaccount "default" not found/;
const SETTLES_WITHIN_MS = 10_000;
const RETRY_MS = 250;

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
  private readonly closed = new AbortController();
  private readonly pods = new Map<string, { namespace: string; hasStarted: boolean }>();
  /** Until the watch shows the deletion, it may still bring older news of these. */
  private readonly removed = new Set<string>();
  private events: EngineEvents | undefined;
  private resourceVersion: string | undefined;

  private constructor(
    private readonly connection: () => RequestOptions,
    version: string,
    private readonly options: KubernetesOptions,
    private readonly warn: Warn,
  ) {
    this.api = new JsonApi(connection);
    this.architecture = options.nodeSelector['kubernetes.io/arch'] ?? 'any';
    this.bootLines = [
      `Limits: kubernetes ${version}`,
      `Confinement: a restricted pod for each worker, in a namespace ${options.namespacePrefix}-prj-… for each project`,
    ];
  }

  static async connect(options: KubernetesOptions, warn: Warn): Promise<KubernetesEngine> {
    const connection = connectionFrom(options.kubeconfig);
    const { gitVersion } = await new JsonApi(connection).call<{ gitVersion: string }>('GET', '/version');
    return new KubernetesEngine(connection, gitVersion, options, warn);
  }

  watch(events: EngineEvents): Promise<void> {
    this.events = events;
    const { signal: closed } = this.closed;
    const session = (synced: () => void): Promise<void> =>
      withDeadline(closed, (WATCH_SECONDS + 30) * 1000, (signal) => this.follow(events, synced, signal));
    return keepWatching(session, closed, this.warn);
  }

  async create(spec: ContainerSpec, signal: AbortSignal): Promise<void> {
    const { id, projectId, projectLimit } = spec;
    const namespace = namespaceOf(projectId, this.options);
    const base = `/api/v1/namespaces/${namespace}`;
    this.pods.set(id, { namespace, hasStarted: false });
    try {
      await this.apply(base, namespaceManifest(projectId, this.options));
      await this.apply(
        `/apis/networking.k8s.io/v1/namespaces/${namespace}/networkpolicies/berthage`,
        networkPolicyManifest(this.options),
      );
      if (projectLimit) await this.apply(`${base}/resourcequotas/berthage`, quotaManifest(projectLimit));
      const { metadata } = await this.createPod(base, spec, signal);
      await this.api.call('POST', `${base}/secrets`, { body: secretManifest(spec, metadata.uid) });
    } catch (error) {
      throw error instanceof ApiError && [400, 403, 422].includes(error.status) ? refusalOf(error) : error;
    }
  }

  /** The ResourceQuota is brought up to date first, since the project's quota may have risen since a pod last started. */
  async grow(id: string, size: Size, projectLimit: Resources): Promise<void> {
    const base = `/api/v1/namespaces/${this.pods.get(id)?.namespace ?? 'none'}`;
    const headers = { 'content-type': 'application/strategic-merge-patch+json' };
    try {
      await this.apply(`${base}/resourcequotas/berthage`, quotaManifest(projectLimit));
      await this.api.call('PATCH', `${this.pathOf(id)}/resize`, { body: resizePatch(size), headers });
    } catch (error) {
      if (!(error instanceof ApiError) || ![400, 403, 404, 405, 422].includes(error.status)) throw error;
      // A cluster that is too old has no such subresource.
      const hint = error.status === 404 ? ' (resizing a pod takes Kubernetes 1.33 or later)' : '';
      throw new ResizeRefused(`Kubernetes refused to resize its pod${hint}: ${error.message}`);
    }
  }

  exec(id: string, exec: Exec): Promise<boolean> {
    return execInPod(this.connection(), this.pathOf(id), exec);
  }

  /** A deadline that has passed makes the kubelet stop the pod and keep it. Deleting it would take its last logs too. */
  async stop(id: string): Promise<void> {
    if (this.pods.get(id)?.hasStarted) {
      const call = {
        body: { spec: { activeDeadlineSeconds: 1 } },
        headers: { 'content-type': 'application/merge-patch+json' },
      };
      if (await this.api.call('PATCH', this.pathOf(id), call).catch(unless(404))) return;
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
      if (error instanceof ApiError) this.resourceVersion = undefined;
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
    const progress = progressOf(pod, this.options.scratchMib, isDeleted);
    this.pods.set(id, { namespace, hasStarted: progress.phase !== 'pending' });
    this.events?.changed(id, memoryLimitOf(pod), progress);
    return id;
  }

  private async createPod(base: string, spec: ContainerSpec, signal: AbortSignal): Promise<Pod> {
    for (const began = Date.now(); ; await pause(RETRY_MS, undefined, { signal })) {
      try {
        return await this.api.call<Pod>('POST', `${base}/pods`, { body: podManifest(spec, this.options) });
      } catch (error) {
        if (!SETTLING.test((error as Error).message) || Date.now() - began > SETTLES_WITHIN_MS) throw error;
      }
    }
  }

  /** Server-side apply, which writes nothing where nothing differs. */
  private async apply(path: string, body: object): Promise<void> {
    const headers = { 'content-type': 'application/apply-patch+yaml' };
    await this.api.call('PATCH', path, { query: { fieldManager: 'berthage', force: true }, headers, body });
  }

  private get selector(): { labelSelector: string } {
    return { labelSelector: `${LABELS.installation}=${this.options.installationId}` };
  }

  private pathOf(id: string): string {
    return `/api/v1/namespaces/${this.pods.get(id)?.namespace ?? 'none'}/pods/${nameOf(id)}`;
  }
}

function refusalOf({ message }: ApiError): StartRefused {
  const detail = message.replace(/^pods "[^"]+" is forbidden: /, '');
  if (detail.includes('exceeded quota'))
    return new StartRefused(`a ResourceQuota of its namespace has no room for it: ${detail}`);
  if (/usage per (Container|Pod)|limit to request ratio/.test(detail))
    return new StartRefused(`a LimitRange of its namespace does not allow its size: ${detail}`);
  return new StartRefused(`Kubernetes refused its pod: ${detail}`);
}
