export * from './projects.module';
export { Projects, scopeOf } from './projects.service';
export * from './projects.store';
export * from './secrets/keyring';
export type { Mask } from './secrets/mask';
export * from './secrets/secrets.module';
export * from './secrets/secrets.service';
export * from './secrets/vault';
export * from './visibility';
