import {
  createPostgresBackend,
  DEFAULT_SCHEMA,
  type Job,
  type JobProgress,
  type JobsOptions,
  type PostgresConnectionOptions,
  type PostgresQueueBackend,
  Queue,
  runMigrations,
  Worker,
} from 'bullmq';
import type { DatabaseAddress } from '../database/connection';
import { setSearchPath } from '../database/sessions.store';
import type { Settings } from '../settings';
import type { JobData } from './job-options';
import { connectRedis, REDIS_SILENCE_MS } from './redis';

const QUEUE = 'jobs';
export const JOBS_AT_ONCE = 6;
// An active job holds up the others of its id until its lock lapses, even if its delivery was lost. So the lock is short.
const WORKER_OPTIONS = {
  concurrency: JOBS_AT_ONCE,
  lockDuration: 5000,
  stalledInterval: 2000,
  maxStalledCount: 100,
  runRetryDelay: 500,
};

/** BullMQ waits for a job on a copy of the worker's connection, for up to this long at a time. */
const MAX_BLOCK_MS = 10_000;
const POSTGRES_POLL_SECONDS = 0.1;

type Processor = (job: Job<JobData>) => Promise<void>;
type OnError = (error: Error) => void;

export interface JobQueue {
  /** Rejects at once if the queue cannot be reached. */
  add(name: string, data: JobData, options: JobsOptions): Promise<unknown>;
  activeJobs(): Promise<Job<JobData>[]>;
  consume(processor: Processor): void;
  close(): Promise<void>;
}

/** BullMQ on Redis, or on PostgreSQL where no Redis is configured. */
export function openJobQueue(
  { redisUrl, redisPrefix }: Settings,
  database: DatabaseAddress,
  onError: OnError,
): JobQueue {
  return redisUrl === undefined ? onPostgres(database, onError) : onRedis(redisUrl, redisPrefix, onError);
}

function onRedis(url: string, prefix: string, onAnyError: OnError): JobQueue {
  const producer = connectRedis(url, { enableOfflineQueue: false });
  // `Wakeups` logs that Redis is away, once, so only the errors of a Redis that answers are passed on.
  const onError: OnError = (error) => {
    if (producer.status === 'ready' && !('syscall' in error)) onAnyError(error);
  };
  const queue = new Queue(QUEUE, { connection: producer, prefix, skipVersionCheck: true }).on('error', onError);
  let stopConsuming = (): Promise<void> => Promise.resolve();
  return {
    add: (name, data, options) =>
      producer.status === 'ready'
        ? reporting(queue.add(name, data, options), onError)
        : Promise.reject(new Error('Redis is away')),
    activeJobs: () => queue.getActive(),
    consume(processor) {
      const connection = connectRedis(url, { socketTimeout: MAX_BLOCK_MS + REDIS_SILENCE_MS });
      const worker = new Worker(QUEUE, processor, {
        ...WORKER_OPTIONS,
        connection,
        prefix,
        skipVersionCheck: true,
      });
      worker.on('error', onError);
      stopConsuming = async () => {
        const closed = worker.close(true).catch(() => undefined);
        if (connection.status === 'ready') await closed;
        connection.disconnect();
      };
    },
    async close() {
      await stopConsuming();
      producer.disconnect();
    },
  };
}

/**
 * NOTIFY does not cross the embedded database's connections, so the worker polls. `drainDelay` sets how often only while
 * no job is delayed: with one, BullMQ would sleep until that is due, and miss every job that is added meanwhile.
 */
class PollingWorker extends Worker<
  JobData,
  void,
  string,
  PostgresQueueBackend,
  JobProgress,
  PostgresConnectionOptions
> {
  override get maximumBlockTimeout(): number {
    return POSTGRES_POLL_SECONDS;
  }
}

/**
 * BullMQ is given a pool. With only settings it would open five connections that nobody counts or watches, and would name
 * its schema in an option at login, which a pooler refuses.
 */
function onPostgres(database: DatabaseAddress, onError: OnError): JobQueue {
  let isMigrated = false;
  const connection = database.openPool(database.connections.queue, { isServing: true }, async (client) => {
    if (!isMigrated) await runMigrations(client, DEFAULT_SCHEMA);
    isMigrated = true;
    // The one session of the embedded database has both schemas in its search path.
    if (!database.isEmbedded) await setSearchPath(client, DEFAULT_SCHEMA);
  });
  const queue = new Queue(QUEUE, { connection }, createPostgresBackend).on('error', onError);
  let stopConsuming = (): Promise<void> => Promise.resolve();
  return {
    add: (name, data, options) => reporting(queue.add(name, data, options), onError),
    activeJobs: () => queue.getActive(),
    consume(processor) {
      const options = { ...WORKER_OPTIONS, connection, drainDelay: POSTGRES_POLL_SECONDS };
      const worker = new PollingWorker(QUEUE, processor, options, createPostgresBackend);
      worker.on('error', onError);
      stopConsuming = () => worker.close();
    },
    async close() {
      await stopConsuming();
      await queue.close();
      await connection.end();
    },
  };
}

function reporting<Result>(work: Promise<Result>, onError: OnError): Promise<Result> {
  work.catch(onError);
  return work;
}
