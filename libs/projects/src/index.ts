export * from './projects.module';
export { Projects, scopeOf } from './projects.service';
export * from './projects.store';
