import { once } from 'node:events';
import { createServer } from 'node:http';
import { Installation } from './installation';
import { startPostgres, startRedis } from './services/services';

const SHARED_SETTINGS = {
  // Only waits are shortened. A short deadline, such as the lease, would fail tests on a slow machine.
  BERTHAGE_PLACE_WAIT_MS: '1000',
  BERTHAGE_SCALE_DOWN_AFTER_MS: '1000',
  BERTHAGE_WEBHOOK_RETRY_MS: '50',
  // Tests receive webhooks and serve endpoints on loopback.
  BERTHAGE_ALLOW_INTERNAL_ADDRESSES: '127.0.0.1',
};

/** One PostgreSQL, one Redis and one installation for all the tests. A test that stops any of them starts its own. */
export default async function setup() {
  const postgres = await startPostgres();
  const redis = await startRedis().catch(async (error) => {
    await postgres.dispose();
    throw error;
  });
  process.env.TEST_DATABASE_URL = postgres.url;
  process.env.TEST_REDIS_URL = redis.url;

  // Test files run in other processes, and ask here for the shared installation. It starts when the first one asks.
  let shared;
  const desk = createServer((_, response) => {
    shared ??= Installation.start({ env: SHARED_SETTINGS, worksLong: true });
    shared.then(
      ({ url, token, databaseUrl }) => response.end(JSON.stringify({ url, token, databaseUrl })),
      (error) => response.writeHead(500).end(error.message),
    );
  }).listen(0, '127.0.0.1');
  await once(desk, 'listening');
  process.env.TEST_SHARED_INSTALLATION_URL = `http://127.0.0.1:${desk.address().port}`;

  return async () => {
    desk.close().closeAllConnections();
    try {
      await (await shared?.catch(() => undefined))?.dispose();
    } catch (error) {
      // Vitest prints an error of the teardown, but would still exit with 0.
      process.exitCode = 1;
      throw error;
    } finally {
      await Promise.all([postgres.dispose(), redis.dispose()]);
    }
  };
}
