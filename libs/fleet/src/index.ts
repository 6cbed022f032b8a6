export * from './fleet.module';
export * from './fleet.service';
