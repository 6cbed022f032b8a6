import { createPostgresBackend, type Job, type JobsOptions, Queue, Worker } from 'bullmq';
import type { DatabaseAddress } from '../database/connection';
import type { Settings } from '../settings';
import { connectRedis } from './redis';

const QUEUE = 'jobs';
// A dead controller's job blocks its id until the lock lapses, so the lock is short.
const WORKER_OPTIONS = {
  concurrency: 32,
  lockDuration: 5000,
  stalledInterval: 2000,
  maxStalledCount: 100,
  runRetryDelay: 500,
};

interface JobData {
  id: string;
  traceparent?: string | undefined;
}

type Processor = (job: Job<JobData>) => Promise<void>;

export interface JobQueue {
  /** Rejects at once if the queue cannot be reached. */
  add(name: string, data: JobData, options: JobsOptions): Promise<unknown>;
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
    consume(processor) {
      const connection = connectRedis(url);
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

function onPostgres(database: DatabaseAddress): JobQueue {
  const connection = { ...database.config, max: 2, migrate: true };
  const queue = new Queue(QUEUE, { connection }, createPostgresBackend).on('error', () => undefined);
  let stopConsuming = (): Promise<void> => Promise.resolve();
  return {
    add: (name, data, options) => queue.add(name, data, options),
    consume(processor) {
      // NOTIFY does not cross the embedded database's connections, so the worker polls.
      const worker = new Worker(
        QUEUE,
        processor,
        { ...WORKER_OPTIONS, connection, drainDelay: 0.1 },
        createPostgresBackend,
      );
      worker.on('error', () => undefined);
      stopConsuming = () => worker.close();
    },
    async close() {
      await stopConsuming();
      await queue.close();
    },
  };
}
