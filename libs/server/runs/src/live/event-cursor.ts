import { crc32 } from 'node:zlib';
import type { RunSummary } from '@berthage/contracts';
import { Problem } from '@berthage/platform';
import { MAX_POSITION, type OutputPage, type OutputPiece } from './events.store';

const RUN = -1;
/** An id names the states of the run and of so many open steps. A resumed stream repeats those of any further ones. */
const MAX_DIGESTS_IN_ID = 33;
const EVENT_ID = /^(\d{1,15})-(\d{1,10})-(\d{1,10})-([0-9a-z]{1,6}(?:\.[0-9a-z]{1,6}){0,32})$/;
const MAX_OFFSET = 2_000_000_000;

export interface JournalEntry {
  index: number;
  /**
   * The journal position of the step's result. For an open step, it is that of the last result before the step was
   * called.
   */
  position: number;
  json: string;
}

export interface ProgressPage extends OutputPage {
  run: RunSummary;
  version: string;
  settled: JournalEntry[];
  hasMoreSettled: boolean;
  open: JournalEntry[];
  /** Set if more steps may be open after the one with this index. */
  moreOpenAfter: number | undefined;
}

/** A digest has thirty bits, which V8 holds without allocating. */
const digestOf = (json: string): number => crc32(json) >>> 2;

/**
 * How far one follower has read, and the text of the server-sent events that take it further. Results and live output are only
 * ever added to, so a number says how much of each was sent. The run and its open steps change in place, so the cursor keeps a
 * digest of what it last sent for each. An event's id holds all of that, which is why any process can resume from it.
 */
export class EventCursor {
  position = 0;
  offset = 0;
  /** The run's version when the follower was last up to date. */
  version = '';
  /** The last text ended within a large chunk, and nothing else may be written until that is complete. */
  isInsideEvent = false;
  private eventCount = 0;
  /** The digests by step index. The run's own comes first, so that every id has it. */
  private readonly digests = new Map([[RUN, 0]]);
  private digestsInId: string | undefined;
  private resumedDigests: Set<number> | undefined;

  constructor(lastEventId?: string) {
    if (lastEventId === undefined) return;
    const [, count, position, offset, digests] = EVENT_ID.exec(lastEventId) ?? [];
    if (digests === undefined || Number(position) > MAX_POSITION || Number(offset) > MAX_OFFSET)
      throw Problem.invalid({ field: 'Last-Event-ID', message: 'is not the id of an event of this stream' });
    [this.eventCount, this.position, this.offset] = [Number(count), Number(position), Number(offset)];
    this.resumedDigests = new Set(digests.split('.').map((digest) => parseInt(digest, 36)));
  }

  skipSteps(): void {
    this.position = MAX_POSITION;
  }

  get stateCount(): number {
    return this.digests.size;
  }

  /**
   * The page's events in the order in which they happened, as far as its lists reach: a result, the steps that were called after
   * it, and then what was emitted before the next result. The run's own event is for `runEvent` to give, once all else is sent.
   */
  progressEvents(page: ProgressPage): { text: string; isComplete: boolean } {
    const { settled, open, pieces } = page;
    this.recognizeResumed(page);
    let text = '';
    for (const piece of pieces) if (this.isInsideEvent) text += this.outputEvents(piece, 1);
    if (this.isInsideEvent) return { text, isComplete: false };

    const lastSettled = page.hasMoreSettled ? settled.at(-1)?.position : undefined;
    const reach = Math.min(page.nextPosition ?? Infinity, lastSettled ?? Infinity);
    // The sort is stable, so within a position the three kinds keep this order.
    const events = [
      ...settled.map((step) => ({ position: step.position, write: () => this.settledEvent(step) })),
      ...open.map((step) => ({ position: step.position, write: () => this.openEvents([step]) })),
      ...pieces.map((piece) => ({ position: piece.position, write: () => this.outputEvents(piece) })),
    ].sort((a, b) => a.position - b.position);
    for (const { position, write } of events) if (position <= reach) text += write();
    return { text, isComplete: reach === Infinity };
  }

  /**
   * The quick way to send output while a step streams. It stops before any output that must follow a step's event,
   * which an `OutputPage` does not have.
   */
  outputOnlyEvents({ pieces, nextPosition }: OutputPage): { text: string; isComplete: boolean } {
    let text = '';
    for (const piece of pieces) {
      const knowsSteps = this.position === MAX_POSITION || piece.stepIndexes.every((index) => this.digests.has(index));
      if (piece.position > this.position || !knowsSteps) return { text, isComplete: false };
      text += this.outputEvents(piece);
    }
    return { text, isComplete: nextPosition === null };
  }

  openEvents(steps: readonly JournalEntry[]): string {
    return steps.map(({ index, json }) => this.stateEvent('step', index, json)).join('');
  }

  runEvent(run: RunSummary, version: string): string {
    this.version = version;
    return this.stateEvent('run', RUN, JSON.stringify(run));
  }

  /** The id that the stream resumed from does not say whose each digest is, so they are matched with the present states. */
  private recognizeResumed({ run, open }: ProgressPage): void {
    if (this.resumedDigests === undefined) return;
    for (const { index, json } of [{ index: RUN, json: JSON.stringify(run) }, ...open])
      if (this.resumedDigests.has(digestOf(json))) this.digests.set(index, digestOf(json));
    this.resumedDigests = undefined;
  }

  private stateEvent(type: 'run' | 'step', key: number, json: string): string {
    const digest = digestOf(json);
    if (this.digests.get(key) === digest) return '';
    this.digests.set(key, digest);
    this.digestsInId = undefined;
    return `event: ${type}\ndata: ${json}${this.ending()}`;
  }

  private settledEvent({ index, position, json }: JournalEntry): string {
    this.position = position;
    if (this.digests.delete(index)) this.digestsInId = undefined;
    return `event: step\ndata: ${json}${this.ending()}`;
  }

  /** The events of the piece that have not been sent, or the first `maxEvents` of them. */
  private outputEvents({ end, text: whole }: OutputPiece, maxEvents = Infinity): string {
    if (this.offset >= end) return '';
    const sentBytes = Buffer.byteLength(whole) - (end - this.offset);
    const lines = (sentBytes > 0 ? Buffer.from(whole).toString('utf8', sentBytes) : whole).split('\n');
    let text = '';
    for (const [at, line] of lines.entries()) {
      const isWhole = at < lines.length - 1;
      if (at >= maxEvents || (!isWhole && line === '')) break;
      text += this.isInsideEvent ? line : `event: ${line.replace(' ', '\ndata: ')}`;
      this.isInsideEvent = !isWhole;
      this.offset = Math.min(end, this.offset + Buffer.byteLength(line) + 1);
      if (isWhole) text += this.ending();
    }
    return text;
  }

  /** The id comes after the data, where programs that expect `data` right after `event` do not mind it. */
  private ending(): string {
    if (this.digestsInId === undefined) {
      const digests: string[] = [];
      for (const digest of this.digests.values()) if (digests.push(digest.toString(36)) === MAX_DIGESTS_IN_ID) break;
      this.digestsInId = digests.join('.');
    }
    return `\nid: ${++this.eventCount}-${this.position}-${this.offset}-${this.digestsInId}\n\n`;
  }
}
