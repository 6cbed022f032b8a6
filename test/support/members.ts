import { scryptSync } from 'node:crypto';
import { tokenOf, unique } from './installation';

export const newOrg = async (site) => (await site.call('createOrg', { body: { slug: `o-${unique()}` } })).slug;

/**
 * As `site.addMember`, but without signing up, whose password hash takes half a second on purpose. A stored hash names
 * its own cost, so the account is written with a cheap one. The user then signs in and accepts an invitation.
 */
export async function quickMember(site, org, role, projectId) {
  const [id, email, password] = [`usr_${unique()}`, `${unique()}@example.com`, `password ${unique()}`];
  const hash = scryptSync(password, '', 32, { N: 16, r: 8, p: 1 }).toString('base64url');
  await site.sql('INSERT INTO users (id, email, name, password_hash) VALUES ($1, $2, $3, $4)', [
    id,
    email,
    role,
    ['scrypt', 16, 8, 1, '', hash].join('$'),
  ]);
  const { user, token } = await site.clientFor().call('signIn', { body: { email, password, keyName: 'test' } });
  const client = site.clientFor(token);
  const { url } = await site.call('createInvitation', { org, body: { email, role, projectId } });
  await client.call('acceptInvitation', { body: { token: tokenOf(url) } });
  return { ...user, password, token, client };
}
