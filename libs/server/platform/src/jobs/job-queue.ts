import {
  createPostgresBackend,
  type Job,
  type JobProgress,
  type JobsOptions,
  type PostgresConnectionOptions,
  type PostgresQueueBackend,
  Queue,
  Worker,
} from 'bullmq';
import type { DatabaseAddress } from '../database/connection';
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

export interface JobQueue {
  /** Rejects at once if the queue cannot be reached. */
  add(name: string, data: JobData, options: JobsOptions): Promise<unknown>;
  activeJobs(): Promise<Job<JobData>[]>;
  consume(processor: Processor): void;
  close(): Promise<void>;
}

/** BullMQ on Redis, or on PostgreSQL where no Redis is configured. */
export function openJobQueue(settings: Settings, database: DatabaseAddress): JobQueue {
  return settings.redisUrl === undefined ? onPostgres(database) : onRedis(settings.redisUrl, settings.redisPrefix);
}

function onRedis(url: string, prefix: string): JobQueue {
  const producer = connectRedis(url, { enableOfflineQueue: false });
  const queue = new Queue(QUEUE, { connection: producer, prefix, skipVersionCheck: true }).on('error', () => undefined);
  let stopConsuming = (): Promise<void> => Promise.resolve();
  return {
    add: (name, data, options) =>
      producer.status === 'ready' ? queue.add(name, data, options) : Promise.reject(new Error('Redis is away')),
    activeJobs: () => queue.getActive(),
    consume(processor) {
      const connection = connectRedis(url, { socketTimeout: MAX_BLOCK_MS + REDIS_SILENCE_MS });
      const worker = new Worker(QUEUE, processor, {
        ...WORKER_OPTIONS,
        connection,
        prefix,
        skipVersionCheck: true,
      });
      worker.on('error', () => undefined);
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

function onPostgres(database: DatabaseAddress): JobQueue {
  const connection = { ...database.poolConfig(2, { isServing: true }), migrate: true };
  const queue = new Queue(QUEUE, { connection }, createPostgresBackend).on('error', () => undefined);
  let stopConsuming = (): Promise<void> => Promise.resolve();
  return {
    add: (name, data, options) => queue.add(name, data, options),
    activeJobs: () => queue.getActive(),
    consume(processor) {
      const options = { ...WORKER_OPTIONS, connection, drainDelay: POSTGRES_POLL_SECONDS };
      const worker = new PollingWorker(QUEUE, processor, options, createPostgresBackend);
      worker.on('error', () => undefined);
      stopConsuming = () => worker.close();
    },
    async close() {
      await stopConsuming();
      await queue.close();
    },
  };
}
