import { shorten } from './error-record.js';

const MAX_WARNINGS = 20;
const MAX_WARNING_LENGTH = 990;

/** The warnings of one attempt. Each is printed, and put on the run, once. */
export class Warnings {
  /**
   * The warnings that are being sent. The attempt's end waits for them, since the server takes none for an attempt that
   * has ended.
   */
  sending: Promise<void> | undefined;
  private readonly given = new Set<string>();

  constructor(
    private readonly runId: string,
    private readonly send: (warning: string) => Promise<void>,
  ) {}

  add(text: string | undefined): void {
    if (text === undefined || this.given.has(text) || this.given.size >= MAX_WARNINGS) return;
    this.given.add(text);
    console.error(`berthage: ${this.runId}: ${text}`);
    this.sending = Promise.resolve(this.sending).then(() => this.send(shorten(text, MAX_WARNING_LENGTH)));
  }
}
