export * from './leases.store';
export * from './logs.store';
export * from './placement';
export * from './samples.store';
export * from './worker-is-gone';
export * from './workers.module';
export * from './workers.service';
export * from './workers.store';
