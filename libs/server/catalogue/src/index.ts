export * from './catalogue';
export * from './catalogue.module';
export * from './catalogue.store';
