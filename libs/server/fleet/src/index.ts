export { isControllerLockHeld } from './controller-lock.store';
export * from './fleet.module';
export * from './fleet.service';
export { probeRuntime, type RuntimeFacts } from './open-runtime';
