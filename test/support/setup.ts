import { aroundEach } from 'vitest';
import { currentTest } from './current-test';

aroundEach((runTest, context) => currentTest.run(context, runTest));
