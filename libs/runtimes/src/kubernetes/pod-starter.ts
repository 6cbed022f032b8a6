import { setTimeout as pause } from 'node:timers/promises';
import { mibOf, millisOf, parseQuantity, type Resources } from '@berthage/contracts';
import type { ContainerSpec } from '../containers/engine';
import { ApiError, type JsonApi, unless } from '../containers/json-api';
import { StartRefused } from '../runtime';
import {
  type KubernetesOptions,
  nameOf,
  namespaceManifest,
  namespaceOf,
  networkPolicyManifest,
  podManifest,
  quotaManifest,
  secretManifest,
} from './manifests';
import type { Pod } from './pod-progress';
import { PULL_SECRET, pullSecretManifest } from './pull-secret';

/** The controller manager takes a moment to fill a new namespace, and to count a pod that has gone. */
const SETTLING = /exceeded quota|status unknown for quota|serviceaccount "default" not found/;
const SETTLES_WITHIN_MS = 10_000;
const FIRST_RETRY_MS = 250;
const MAX_RETRY_MS = 4000;
const REFUSALS = [400, 403, 404, 413, 422];

type Stored = Pick<Pod, 'metadata'>;

/** Creates a worker's pod, and all that the pod needs in its project's namespace. */
export class PodStarter {
  constructor(
    private readonly api: JsonApi,
    private readonly options: KubernetesOptions,
    private readonly countPods: (namespace: string) => number,
  ) {}

  /** Whatever is not a refusal, such as a 429, a conflict or a lost connection, is tried again until `signal` aborts. */
  async start(spec: ContainerSpec, signal: AbortSignal): Promise<void> {
    let settlesBy = Infinity;
    for (let waitMs = FIRST_RETRY_MS; ; waitMs = Math.min(2 * waitMs, MAX_RETRY_MS)) {
      try {
        return await this.createAll(spec);
      } catch (error) {
        const answer = error instanceof ApiError ? error : undefined;
        if (answer && REFUSALS.includes(answer.status)) {
          settlesBy = Math.min(settlesBy, Date.now() + SETTLES_WITHIN_MS);
          if (!SETTLING.test(answer.message) || Date.now() > settlesBy) throw refusalOf(answer);
          waitMs = 2 * FIRST_RETRY_MS;
        }
        await pause(Math.max(waitMs, answer?.retryAfterMs ?? 0), undefined, { signal }).catch(() => {
          const what = answer
            ? `Kubernetes kept answering ${answer.status}`
            : 'its requests to Kubernetes kept failing';
          throw new StartRefused(`${what}: ${(error as Error).message}`);
        });
      }
    }
  }

  /** Kubernetes counts a RuntimeClass's overhead against the quota, for each pod and for the install that may come. */
  async applyQuota(namespace: string, { cpuMillis, memoryMib }: Resources): Promise<void> {
    const overhead = await this.readOverhead();
    const pods = this.countPods(namespace) + 1;
    const quota = quotaManifest({
      cpuMillis: cpuMillis + pods * overhead.cpuMillis,
      memoryMib: memoryMib + pods * overhead.memoryMib,
    });
    await this.apply(`/api/v1/namespaces/${namespace}/resourcequotas/berthage`, quota);
  }

  /** Each step is safe to repeat. */
  private async createAll(spec: ContainerSpec): Promise<void> {
    const { options } = this;
    const namespace = namespaceOf(spec.projectId, options);
    const base = `/api/v1/namespaces/${namespace}`;
    const owner = await this.apply(base, namespaceManifest(spec.projectId, options));
    await this.apply(
      `/apis/networking.k8s.io/v1/namespaces/${namespace}/networkpolicies/berthage`,
      networkPolicyManifest(options),
    );
    if (spec.projectLimit) await this.applyQuota(namespace, spec.projectLimit);
    if (options.pullSecretFiles.length > 0)
      await this.apply(`${base}/secrets/${PULL_SECRET}`, pullSecretManifest(options.pullSecretFiles));
    const { metadata } = await this.createPod(base, spec, owner.metadata.uid);
    await this.api.call('POST', `${base}/secrets`, { body: secretManifest(spec, metadata.uid) }).catch(unlessItExists);
  }

  private async createPod(base: string, spec: ContainerSpec, namespaceUid: string): Promise<Stored> {
    const body = podManifest(spec, namespaceUid, this.options);
    const created = await this.api.call<Stored>('POST', `${base}/pods`, { body }).catch(unlessItExists);
    if (created) return created;
    const query = { fieldSelector: `metadata.name=${nameOf(spec.id)}` };
    const [found] = (await this.api.call<{ items: Stored[] }>('GET', `${base}/pods`, { query })).items;
    if (found === undefined) throw new StartRefused('its pod was deleted as it was being created');
    return found;
  }

  /** A class that is missing is reported when the pod is refused. Rights written for 0.1.0 do not allow this look. */
  private async readOverhead(): Promise<Resources> {
    const { runtimeClass } = this.options;
    const path = `/apis/node.k8s.io/v1/runtimeclasses/${encodeURIComponent(runtimeClass ?? '')}`;
    const found = runtimeClass
      ? await this.api
          .call<{ overhead?: { podFixed?: { cpu?: string; memory?: string } } }>('GET', path)
          .catch(unless(403, 404))
      : undefined;
    const { cpu = '', memory = '' } = found?.overhead?.podFixed ?? {};
    const [cpus, bytes] = [parseQuantity(cpu), parseQuantity(memory)];
    return { cpuMillis: cpus ? Number(millisOf(cpus)) : 0, memoryMib: bytes ? Math.ceil(mibOf(bytes)) : 0 };
  }

  /** Server-side apply, which writes nothing where nothing differs. */
  private apply(path: string, body: object): Promise<Stored> {
    const headers = { 'content-type': 'application/apply-patch+yaml' };
    return this.api.call('PATCH', path, { query: { fieldManager: 'berthage', force: true }, headers, body });
  }
}

/** An earlier try may have succeeded without its answer arriving. */
function unlessItExists(error: unknown): undefined {
  if (error instanceof ApiError && error.status === 409 && error.message.endsWith('already exists')) return undefined;
  throw error;
}

function refusalOf({ message }: ApiError): StartRefused {
  const detail = message.replace(/^pods "[^"]+" is forbidden: /, '');
  if (detail.includes('exceeded quota'))
    return new StartRefused(`a ResourceQuota of its namespace has no room for it: ${detail}`);
  if (/usage per (Container|Pod)|limit to request ratio/.test(detail))
    return new StartRefused(`a LimitRange of its namespace does not allow its size: ${detail}`);
  return new StartRefused(`Kubernetes refused its pod: ${detail}`);
}
