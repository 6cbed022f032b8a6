export * from './resizing.module';
