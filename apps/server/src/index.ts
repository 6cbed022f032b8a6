import 'reflect-metadata';

export { StartupError } from '@berthage/platform';
export * from './start-server';
