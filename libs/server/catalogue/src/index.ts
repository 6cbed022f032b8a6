export * from './catalogue';
export * from './catalogue.module';
export { CATALOGUE_JSON, getPlanOf, loadCatalogue, saveRuntimeLimit } from './catalogue.store';
