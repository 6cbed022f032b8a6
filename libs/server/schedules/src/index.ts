export * from './scheduler';
export * from './schedules.module';
