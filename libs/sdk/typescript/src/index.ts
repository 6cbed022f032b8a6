export * from './definitions.js';
export * from './errors.js';
export * from './serve.js';
