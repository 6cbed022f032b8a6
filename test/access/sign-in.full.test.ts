import supertest from 'supertest';
import { expect, test } from 'vitest';
import { useInstallation } from '../support/fixtures';
import { tokenOf } from '../support/installation';
import { times } from '../support/wait';

const site = useInstallation({
  roles: ['api'],
  env: { BERTHAGE_PUBLIC_URL: 'https://berthage.example.com/', BERTHAGE_TRUSTED_PROXIES: '127.0.0.1' },
});

test('a password is stored as a slow hash, and guessing it is throttled without locking its owner out elsewhere', async () => {
  const member = await site.addMember('default', 'viewer');
  const from = (address, fields) =>
    supertest(site.url)
      .post('/v1/auth/sign-in')
      .set('x-forwarded-for', address)
      .send({ email: member.email, password: member.password, ...fields });
  const guesses = await Promise.all(times(12, () => from('192.0.2.1', { password: 'a wrong password' })));
  expect(guesses.map(({ status }) => status).sort()).toEqual([...times(10, () => 401), 429, 429]);
  expect(Number((await from('192.0.2.1').expect(429)).headers['retry-after'])).toBeGreaterThan(60);
  await from('192.0.2.2', { email: ` ${member.email.toUpperCase()}` }).expect(200);

  const unknown = await from('192.0.2.2', { email: 'nobody@example.com' });
  expect(unknown.body.detail).toBe(guesses.find(({ status }) => status === 401).body.detail);
  const [{ password_hash }] = await site.sql('SELECT password_hash FROM users WHERE id = $1', [member.id]);
  expect(password_hash).toMatch(/^scrypt\$32768\$8\$3\$/);
  const query = { userId: member.id, outcome: 'refused' };
  expect((await site.call('listAllAuditEntries', { query })).items).toMatchObject(
    times(10, () => ({ address: '192.0.2.1' })),
  );
});

test('behind HTTPS, links name the public address, and the cookie is Secure and bound to its host', async () => {
  const { url } = await site.call('createSignInLink');
  expect(url).toMatch(/^https:\/\/berthage\.example\.com\/sign-in#/);
  const { headers } = await supertest(site.url)
    .post('/v1/auth/sign-in-by-link')
    .send({ token: tokenOf(url) });
  expect(headers['set-cookie'][0]).toMatch(/^__Host-berthage_session=.*Path=\/; HttpOnly; Secure/);
});
