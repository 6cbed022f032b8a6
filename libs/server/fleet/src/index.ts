export * from './fleet.module';
export * from './fleet.service';
export { probeRuntime } from './open-runtime';
