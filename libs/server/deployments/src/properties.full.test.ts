// Runs these files again with five times as many generated cases, which is too slow for `npm test`.
import fc from 'fast-check';
import { afterAll, beforeAll } from 'vitest';
import './planning/plan-change.test';
import './quota/check-quota.test';
import './resolution/resolve-size.test';
import './resolution/undo-resize.test';

beforeAll(() => fc.configureGlobal({ numRuns: 500 }));
afterAll(() => fc.resetConfigureGlobal());
