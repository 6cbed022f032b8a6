// This entry point uses only what browsers and edge runtimes have too, so it imports no code from the rest of the SDK.
export * from './client/berthage.js';
export * from './client/errors.js';
export type { RunHandle } from './client/run-handle.js';
export type * from './client/types.js';
