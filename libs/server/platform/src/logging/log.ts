import pino from 'pino';
import { fullDiskOf, isOutage } from '../database/outage';
import type { Settings } from '../settings';
import { type Redact, redactorFor } from './redact';

const OUTAGE_LINE_EVERY_MS = 5000;
const MAX_UNWRITTEN_BYTES = 1024 * 1024;
const MAX_CAUSES = 3;

type Level = 'debug' | 'info' | 'warn' | 'error';

/** JSON lines on standard error, with no secret in them. */
export class Log {
  private readonly logger: pino.Logger;
  private readonly redact: Redact;
  private readonly lastOutageLineAt = new Map<string, number>();

  constructor(settings: Settings) {
    this.redact = redactorFor(settings);
    // A log on a full disk loses lines, and must not take the server with it.
    const destination = pino.destination({ fd: 2, sync: true, maxLength: MAX_UNWRITTEN_BYTES });
    this.logger = pino(
      {
        level: settings.logLevel,
        base: null,
        timestamp: pino.stdTimeFunctions.isoTime,
        formatters: { level: (level) => ({ level }) },
        serializers: { err: (described: unknown) => described },
      },
      destination.on('error', () => undefined),
    );
  }

  info(message: string, fields: object = {}): void {
    this.write('info', message, fields);
  }

  debug(message: string, fields: object = {}): void {
    this.write('debug', message, fields);
  }

  warn(message: string, fields: object = {}): void {
    this.write('warn', message, fields);
  }

  /** An outage or a full disk fails everything at once, so each kind of work gets one short line now and then, and no stack. */
  failure(message: string, error: unknown, fields: object = {}): void {
    const fullDisk = fullDiskOf(error);
    if (fullDisk === undefined && !isOutage(error)) {
      this.write('error', message, { ...fields, err: describe(error) });
    } else if (Date.now() - (this.lastOutageLineAt.get(message) ?? 0) > OUTAGE_LINE_EVERY_MS) {
      this.lastOutageLineAt.set(message, Date.now());
      const cause = this.redact(String(error)).trim().slice(-200);
      this.write('warn', fullDisk ? `${message}: the ${fullDisk}'s disk is full` : message, { ...fields, cause });
    }
  }

  private write(level: Level, message: string, fields: object): void {
    if (!this.logger.isLevelEnabled(level)) return;
    const json = JSON.stringify(fields, (_, value: unknown) =>
      typeof value === 'string' || typeof value === 'bigint' ? this.redact(String(value)) : value,
    );
    this.logger[level](JSON.parse(json) as object, this.redact(message));
  }
}

/** Only these fields: drivers hang the failed row, the command or the connection's options on their errors. */
function describe(error: unknown, depth = 0): object {
  if (!(error instanceof Error)) return { message: String(error) };
  const { name, message, stack, cause, code } = error as NodeJS.ErrnoException;
  return {
    type: name,
    message,
    code,
    stack,
    cause: cause instanceof Error && depth < MAX_CAUSES ? describe(cause, depth + 1) : undefined,
  };
}
