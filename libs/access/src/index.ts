export * from './access.module';
export * from './access.service';
export type * from './caller';
export type { Principal } from './decide-access';
export * from './first-operator';
export { Orgs } from './orgs.service';
export * from './tokens';
