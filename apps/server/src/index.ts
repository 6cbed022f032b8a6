import 'reflect-metadata';

export { StartupError } from '@berthage/platform';
export * from './maintenance/backups';
export * from './maintenance/check-host';
export type { Host } from './maintenance/host';
export * from './maintenance/recover-access';
export * from './start-server';
