import { startPostgres, startRedis } from './services/services';

/** One PostgreSQL and one Redis for all the tests. A test that stops either starts its own. */
export default async function setup() {
  const [postgres, redis] = [await startPostgres(), await startRedis()];
  process.env.TEST_DATABASE_URL = postgres.url;
  process.env.TEST_REDIS_URL = redis.url;
  return () => Promise.all([postgres.dispose(), redis.dispose()]);
}
