import { unique } from './installation';
import { sql } from './services/services';

/** The URL of a new database. With `owned`, it belongs to a user with no other rights, as on a hosted service. */
export async function emptyDatabase({ owned = false, options = '' } = {}) {
  const [url, name] = [new URL(process.env.TEST_DATABASE_URL), `test_${unique()}`];
  if (owned) await sql(url.href, `CREATE USER ${name}`);
  await sql(url.href, `CREATE DATABASE ${name} ${owned ? `OWNER ${name}` : ''} ${options}`);
  return Object.assign(url, { pathname: name, username: owned ? name : url.username }).href;
}
