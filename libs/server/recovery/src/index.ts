export { findIncident, toIncidentSummary } from './incidents.store';
export * from './judge-exit';
export * from './judge-own-drain';
export * from './leaks.service';
export { findLatestLeak, type Leak } from './leaks.store';
export * from './recover-worker.processor';
export * from './recovery.module';
export * from './settle-runs';
