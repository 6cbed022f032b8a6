import { cpuLimitOf, type Resources, type Size } from '@berthage/contracts';
import { CONTAINER_UID, type ContainerSpec, LABELS, SCRATCH } from '../containers/engine';
import { PULL_SECRET } from './pull-secret';

export const CONTAINER = 'worker';
/** The kubelet's SIGTERM takes a moment to reach Berthage, which counts the grace from then. */
const GRACE_MARGIN_SECONDS = 2;
/** Not the internet: private, shared and link-local ranges, the last of which holds clouds' metadata services. */
const INTERNAL_RANGES = ['10.0.0.0/8', '172.16.0.0/12', '192.168.0.0/16', '100.64.0.0/10', '169.254.0.0/16'];

export interface KubernetesOptions {
  kubeconfig: string | undefined;
  installationId: string;
  namespacePrefix: string;
  nodeSelector: Record<string, string>;
  tolerations: readonly object[];
  runtimeClass: string | undefined;
  /** Rules of a NetworkPolicy, beside those for DNS and the internet. The chart lets workers reach the API here. */
  egress: readonly object[];
  pullSecretFiles: readonly string[];
  scratchMib: number;
  /** What the scheduler sets aside for a pod's scratch disk, if that is not all of it. */
  scratchRequestMib: number | undefined;
}

/** As the API server would rewrite them, so that what is stored equals what was sent. */
export function memoryQuantity(mib: number): string {
  if (mib === 0) return '0';
  if (mib % 1024 !== 0) return `${mib}Mi`;
  return mib % 1024 ** 2 === 0 ? `${mib / 1024 ** 2}Ti` : `${mib / 1024}Gi`;
}

export function cpuQuantity(millis: number): string {
  if (millis % 1000 !== 0) return `${millis}m`;
  return millis % 1e6 === 0 ? `${millis / 1e6}k` : String(millis / 1000);
}

export const nameOf = (id: string): string => id.toLowerCase().replaceAll('_', '-');

export function namespaceOf(projectId: string, { namespacePrefix }: KubernetesOptions): string {
  return `${namespacePrefix}-${nameOf(projectId)}`;
}

export function namespaceManifest(projectId: string, options: KubernetesOptions): object {
  const labels = {
    [LABELS.installation]: options.installationId,
    [LABELS.project]: projectId,
    'pod-security.kubernetes.io/enforce': 'restricted',
  };
  return { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespaceOf(projectId, options), labels } };
}

/** It counts what Berthage's own quota does: a size's CPU, and its ceiling. */
export function quotaManifest({ cpuMillis, memoryMib }: Resources): object {
  const hard = { 'requests.cpu': cpuQuantity(cpuMillis), 'limits.memory': memoryQuantity(memoryMib) };
  return { apiVersion: 'v1', kind: 'ResourceQuota', metadata: { name: 'berthage' }, spec: { hard } };
}

export function networkPolicyManifest({ egress }: KubernetesOptions): object {
  const dns = { ports: ['UDP', 'TCP'].map((protocol) => ({ protocol, port: 53 })) };
  const internet = { to: [{ ipBlock: { cidr: '0.0.0.0/0', except: INTERNAL_RANGES } }] };
  return {
    apiVersion: 'networking.k8s.io/v1',
    kind: 'NetworkPolicy',
    metadata: { name: 'berthage' },
    spec: { podSelector: {}, policyTypes: ['Ingress', 'Egress'], egress: [dns, internet, ...egress] },
  };
}

export function podManifest(spec: ContainerSpec, namespaceUid: string, options: KubernetesOptions): object {
  const { id, projectId, image, script, size, evictionGraceMs = 0 } = spec;
  const { scratchMib, scratchRequestMib = scratchMib } = options;
  const container = {
    name: CONTAINER,
    image,
    // The kubelet would expand $(NAME), and turns $$ into $.
    command: script && ['/bin/sh', '-c', script.replaceAll('$', () => '$$')],
    envFrom: [{ secretRef: { name: nameOf(id) } }],
    resources: {
      requests: {
        cpu: cpuQuantity(size.cpuMillis),
        memory: memoryQuantity(size.memoryRequestMib),
        'ephemeral-storage': memoryQuantity(scratchRequestMib),
      },
      limits: { cpu: cpuQuantity(cpuLimitOf(size)), memory: memoryQuantity(size.memoryMib) },
    },
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ['ALL'] } },
    volumeMounts: [{ name: 'scratch', mountPath: SCRATCH }],
  };
  const labels = {
    [LABELS.installation]: options.installationId,
    [LABELS.project]: projectId,
    [LABELS.worker]: id,
    [LABELS.memoryMib]: String(size.memoryMib),
  };
  // `kubectl drain` refuses a pod that has no controller, and takes an owner of any kind for one.
  const owner = { apiVersion: 'v1', kind: 'Namespace', name: namespaceOf(projectId, options), uid: namespaceUid };
  // Cluster Autoscaler would keep the node, both for that kind of owner and for the scratch volume.
  const annotations = { 'cluster-autoscaler.kubernetes.io/safe-to-evict': 'true' };
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: nameOf(id), labels, annotations, ownerReferences: [{ ...owner, controller: true }] },
    spec: {
      containers: [container],
      volumes: [{ name: 'scratch', emptyDir: { sizeLimit: memoryQuantity(scratchMib) } }],
      restartPolicy: 'Never',
      terminationGracePeriodSeconds: Math.ceil(evictionGraceMs / 1000) + GRACE_MARGIN_SECONDS,
      imagePullSecrets: options.pullSecretFiles.length > 0 ? [{ name: PULL_SECRET }] : undefined,
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      // Makes the pause process the first, which would otherwise be a worker that ignores its own abort and kill.
      shareProcessNamespace: true,
      securityContext: {
        runAsNonRoot: true,
        runAsUser: CONTAINER_UID,
        runAsGroup: CONTAINER_UID,
        seccompProfile: { type: 'RuntimeDefault' },
      },
      nodeSelector: options.nodeSelector,
      tolerations: options.tolerations,
      runtimeClassName: options.runtimeClass,
    },
  };
}

/** A strategic merge patch for the pod's `resize` subresource. The default resize policy restarts nothing. */
export function resizePatch({ memoryMib, memoryRequestMib }: Size): object {
  const resources = {
    requests: { memory: memoryQuantity(memoryRequestMib) },
    limits: { memory: memoryQuantity(memoryMib) },
  };
  return { spec: { containers: [{ name: CONTAINER, resources }] } };
}

/** The pod owns it, so it goes with the pod wherever the controller dies. */
export function secretManifest({ id, env }: ContainerSpec, podUid: string): object {
  const name = nameOf(id);
  return {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name, ownerReferences: [{ apiVersion: 'v1', kind: 'Pod', name, uid: podUid }] },
    immutable: true,
    stringData: { HOME: SCRATCH, ...env },
  };
}
