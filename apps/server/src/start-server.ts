import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { createFirstOperator, issueLink } from '@berthage/access';
import { Fleet } from '@berthage/fleet';
import {
  createHttpAdapter,
  Database,
  fullDiskOf,
  lockFolder,
  Log,
  openApiDocument,
  type ServerOptions,
  startTracing,
  StartupError,
} from '@berthage/platform';
import { Keyring } from '@berthage/projects';
import { Retention } from '@berthage/retention';
import { Scheduler } from '@berthage/schedules';
import { BulkProcessor, Waker } from '@berthage/runs';
import { Dispatcher } from '@berthage/webhooks';
import { Presence } from '@berthage/worker-api';
import { NestFactory } from '@nestjs/core';
import type { NestFastifyApplication } from '@nestjs/platform-fastify';
import { type OpenAPIObject, SwaggerModule } from '@nestjs/swagger';
import { AppModule } from './app.module';
import { checkAtBoot } from './checks/check-at-boot';
import { readAllSettings } from './checks/check-settings';
import { openDatabase } from './open-database';
import { serveStudio } from './serve-studio';
import { drainAndClose } from './stop-server';

const NEST_OPTIONS = { logger: false, bodyParser: false, abortOnError: false } as const;

export interface RunningServer {
  url: string;
  /** On the first start, the link that signs in the first operator. */
  signInLink: string | undefined;
  bootLines: string[];
  /** Once `hurry` is aborted, workers that are still draining are killed and requests are cut off. */
  stop(hurry: AbortSignal): Promise<void>;
}

/** `signal` gives up a migration that is under way, or the wait for one. */
export async function startServer(options: ServerOptions, signal?: AbortSignal): Promise<RunningServer> {
  const settings = readAllSettings(options);
  const log = new Log(settings);
  const { role, dataDir } = options;
  const undo: (() => void | Promise<void>)[] = [];
  const close = async (): Promise<void> => {
    for (const step of undo.toReversed()) await step();
  };

  try {
    const postgres = await checkAtBoot(settings, log);
    const tracing = await startTracing(settings, log);
    undo.push(() => tracing.close());
    // Api processes keep nothing in the folder, so any number of them can share one.
    mkdirSync(dataDir, { recursive: true, mode: 0o700 });
    if (role !== 'api') undo.push(lockFolder(dataDir));
    const database = await openDatabase(postgres, settings, { log, signal });
    undo.push(() => database.stop());

    const app = await NestFactory.create<NestFastifyApplication>(
      AppModule.with(settings, database.address, log, tracing),
      createHttpAdapter(settings, log, tracing),
      NEST_OPTIONS,
    );
    const closeApp = (): Promise<void> => app.close();
    undo.push(closeApp);
    const operatorId = role === 'controller' ? undefined : await createFirstOperator(app.get(Database), settings);
    SwaggerModule.setup('docs', app, () => openApiDocument(options.version) as OpenAPIObject, {
      raw: ['json'],
      jsonDocumentUrl: 'openapi.json',
      customSiteTitle: 'Berthage API',
      swaggerOptions: { validatorUrl: null },
    });

    if (role !== 'controller') serveStudio(app);

    const url = await listen(app, options);
    if (role !== 'controller') {
      app.get(Presence).startListening();
      const addressFile = join(dataDir, 'url');
      writeFileSync(addressFile, `${url}\n`);
      undo.push(() => rmSync(addressFile, { force: true }));
    }
    app.get(Waker).start();
    const fleet = role === 'api' ? undefined : app.get(Fleet);
    await fleet?.start(url);
    if (role !== 'api') {
      app.get(Scheduler).start();
      app.get(BulkProcessor).start();
      app.get(Dispatcher).start();
      app.get(Retention).start();
    }

    const link =
      operatorId === undefined
        ? undefined
        : await issueLink(app.get(Database).queries, operatorId, 'sign_in', settings.publicUrl ?? url);
    const databaseLine = settings.isEmbedded
      ? `Database: embedded, in ${dataDir}. It is for trying Berthage out: a power cut can lose data. Set DATABASE_URL for PostgreSQL`
      : `Database: PostgreSQL, with jobs in ${settings.redisUrl === undefined ? 'PostgreSQL' : 'Redis'}`;
    return {
      url,
      signInLink: link?.url,
      bootLines: [databaseLine, app.get(Keyring).bootLine, ...(fleet?.bootLines ?? [])],
      async stop(hurry) {
        undo[undo.indexOf(closeApp)] = () => drainAndClose(app, fleet, hurry);
        await close();
      },
    };
  } catch (error) {
    await close();
    const fullDisk = fullDiskOf(error);
    if (fullDisk === undefined) throw error;
    const where = fullDisk === 'server' || settings.isEmbedded ? dataDir : 'the database';
    throw new StartupError(`The disk of ${where} is full. Make room, and start again.`);
  }
}

async function listen(app: NestFastifyApplication, { host, port }: ServerOptions): Promise<string> {
  try {
    await app.listen(port, host);
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    throw new StartupError(
      code === 'EADDRINUSE'
        ? `Port ${port} is in use. Pass another with --port.`
        : `Cannot listen on ${host}:${port}: ${message}`,
    );
  }
  const reachable = host === '0.0.0.0' || host === '::' ? '127.0.0.1' : host;
  return `http://${reachable.includes(':') ? `[${reachable}]` : reachable}:${(app.getHttpServer().address() as AddressInfo).port}`;
}
