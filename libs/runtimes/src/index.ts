export * from './process/process-runtime';
export type * from './runtime';
