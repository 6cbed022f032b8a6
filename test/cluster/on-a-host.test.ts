// One guest is the host for all of these, since it is slow to boot. Choose a test with `-t`.
import { afterAll, beforeAll, describe } from 'vitest';
import { composeTests } from './compose';
import { dockerTests, testcontainersTests } from './docker';
import { Guest } from './guest';
import { processTests } from './process';

const guest = new Guest();
beforeAll(() => guest.boot());
afterAll(() => guest.dispose());

describe('process', () => processTests(guest));

describe('on an engine', () => {
  beforeAll(() => guest.startDocker());

  describe('docker', () => dockerTests(guest));
  describe('compose', () => composeTests(guest));
  describe('testcontainers', () => testcontainersTests(guest));
});
