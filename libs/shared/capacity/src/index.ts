export * from './estimate';
export * from './fit';
export * from './headroom';
export * from './peaks';
export { mibPer } from './readers/cells';
export * from './readers/nodes';
export type { PeakOptions } from './readers/pasted';
export * from './readers/read-peaks';
