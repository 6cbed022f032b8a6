import { Injectable } from '@nestjs/common';
import pino from 'pino';
import { isOutage } from './database/outage';
import { Settings } from './settings';

const OUTAGE_LINE_EVERY_MS = 5000;

/** JSON lines on standard error. */
@Injectable()
export class Log {
  private readonly logger: pino.Logger;
  private lastOutageLineAt = 0;

  constructor(settings: Settings) {
    this.logger = pino(
      {
        level: settings.logLevel,
        base: null,
        timestamp: pino.stdTimeFunctions.isoTime,
        formatters: { level: (level) => ({ level }) },
      },
      pino.destination({ fd: 2, sync: true }),
    );
  }

  info(message: string, fields: object = {}): void {
    this.logger.info(fields, message);
  }

  debug(message: string, fields: object = {}): void {
    this.logger.debug(fields, message);
  }

  warn(message: string, fields: object = {}): void {
    this.logger.warn(fields, message);
  }

  /** An outage fails everything at once, so it gets one short line now and then, and no stack. */
  failure(message: string, error: unknown, fields: object = {}): void {
    if (!isOutage(error)) {
      this.logger.error({ ...fields, err: error }, message);
    } else if (Date.now() - this.lastOutageLineAt > OUTAGE_LINE_EVERY_MS) {
      this.lastOutageLineAt = Date.now();
      this.logger.warn({ ...fields, cause: String(error).trim().slice(-200) }, message);
    }
  }
}
