import type { KubernetesEngine } from './kubernetes/kubernetes-engine';

export * from './containers/container-runtime';
export type { Engine, Warn } from './containers/engine';
export * from './docker/docker-engine';
export { type AttributedText, logKeyOf, readMarks } from './log-marks';
export { CUT } from './log-text';
export type { HostFacts } from './process/host-facts';
export * from './process/process-runtime';
export * from './runtime';

/** Apart, so that other installations load neither Kubernetes' client, which takes over a second, nor a WebSocket client. */
export const loadKubernetesEngine = async (): Promise<typeof KubernetesEngine> =>
  (await import('./kubernetes/kubernetes-engine')).KubernetesEngine;
