import 'reflect-metadata';

export { StartupError } from '@berthage/platform';
export * from './checks/check-host';
export * from './maintenance/backups';
export type { Host } from './maintenance/host';
export * from './maintenance/recover-access';
export * from './start-server';
