export { findSdkCanGrow, readArtifact, recordSdkCanGrow } from './artifacts.store';
export { inspectInstalled } from './inspect-archive';
export * from './installs.store';
