export * from './presence.service';
export * from './worker-api.module';
