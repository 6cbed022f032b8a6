import { expect, test } from 'vitest';
import { redactorFor } from './redact';

const redact = redactorFor({
  databaseUrl: 'postgres://app:p%40ss-of-the-db@db/berthage',
  redisUrl: 'redis://:short@cache',
  adminToken: 'an-operators-own-choice',
  secretKeys: ['a2V5LWtleS1rZXk='],
});

test.each([
  ['cannot use postgres://app:p%40ss-of-the-db@db/berthage', 'cannot use postgres://app:[redacted]@db/berthage'],
  ['AUTH p@ss-of-the-db failed', 'AUTH [redacted] failed'],
  ['redis://:short@cache is short of memory', 'redis://:[redacted]@cache is short of memory'],
  ['an-operators-own-choice, a2V5LWtleS1rZXk=', '[redacted], [redacted]'],
  ['https://b.example/sign-in#bth_lnk_0a1b', 'https://b.example/sign-in#bth_lnk_[redacted]'],
  ['cookie: berthage_session=bth_ses_0a1b; a=b', 'cookie: berthage_session=bth_ses_[redacted]; a=b'],
  ['Bearer 0123456789abcdefghij and whsec_a+b/c=', 'Bearer [redacted] and whsec_[redacted]'],
  ['the token eyJhbGciOi.eyJzdWIi.c2ln expired', 'the token [redacted] expired'],
  ['GET /callback?state=1&code=abc', 'GET /callback?state=1&code=[redacted]'],
  ['run_01abc at http://127.0.0.1:4820/v1/me', 'run_01abc at http://127.0.0.1:4820/v1/me'],
])('%s', (text, logged) => {
  expect(redact(text)).toBe(logged);
});
