import type { IncomingMessage, ServerResponse } from 'node:http';
import { MAX_PAYLOAD_LINES_BYTES, stringifyJson } from '@berthage/contracts';
import { Problem, type RequestShare, SMALL_ANSWER_BYTES, SMALL_BODY_BYTES } from '@berthage/platform';
import { NEWLINE, utf8 } from './payload-lines';

/** An SDK has a claim and two records open at most. */
const MAX_OPEN_MESSAGES = 8;
/** Such as `7 claim `, `8 record `, or `9 record+20013 ` for a record that 20,013 bytes of payloads follow. */
const MESSAGE_HEAD = /^(\d{1,15}) (claim|record)(?:(?<=record)\+([1-9]\d*))? /;

export interface Message {
  route: 'claim' | 'record';
  json: string;
  share: RequestShare;
  /** Set if lines of payloads follow the message. Call it once the share has its tenant. The channel stands still until then. */
  readPayloadLines: (() => Promise<Buffer>) | undefined;
}

/** The lines of payloads that are still arriving. */
interface Arrival {
  lines: Buffer;
  filledBytes: number;
  end: () => void;
}

/**
 * One request that stays open, with a line for each message in its body and a line for each answer in its response. It carries
 * only what succeeds and is of a usual size. Anything else ends it, and the worker repeats what is unanswered as ordinary requests.
 * So refusals, huge bodies and large answers all keep to the one path that has the rules for them.
 */
export class Channel {
  lastHeardAt = Date.now();
  private unfinishedLine: Buffer | undefined;
  private arrival: Arrival | undefined;
  private messagesWithoutRoom = 0;
  private wasGreeted = false;
  private openMessages = 0;

  constructor(
    private readonly request: IncomingMessage,
    private readonly response: ServerResponse,
    private readonly share: RequestShare,
    private readonly answer: (message: Message) => Promise<object>,
  ) {
    response.writeHead(200, {
      'content-type': 'text/plain',
      'cache-control': 'no-store',
      // This asks nginx to pass each line on at once.
      'x-accel-buffering': 'no',
      // The connection cannot serve another request, since this one's body does not end.
      connection: 'close',
    });
    response.flushHeaders();
    request.on('data', (chunk: Buffer) => this.receive(chunk)).on('close', () => this.end());
  }

  get hasEnded(): boolean {
    return this.response.writableEnded || this.response.destroyed;
  }

  end(): void {
    if (!this.hasEnded) this.response.end();
    this.arrival?.end();
  }

  private receive(chunk: Buffer): void {
    if (this.hasEnded) return;
    let rest = this.afterPayloadLines(this.unfinishedLine ? Buffer.concat([this.unfinishedLine, chunk]) : chunk);
    for (let length; (length = rest.indexOf(NEWLINE)) !== -1;) {
      this.lastHeardAt = Date.now();
      if (length > SMALL_BODY_BYTES || !this.begin(rest.subarray(0, length))) return this.end();
      rest = this.afterPayloadLines(rest.subarray(length + 1));
    }
    this.unfinishedLine = rest.length > 0 ? rest : undefined;
    if (rest.length > SMALL_BODY_BYTES) this.end();
  }

  /** Keeps the bytes that the last message is still owed, and returns the others. */
  private afterPayloadLines(bytes: Buffer): Buffer {
    const { arrival } = this;
    if (arrival === undefined) return bytes;
    const copied = bytes.copy(arrival.lines, arrival.filledBytes);
    arrival.filledBytes += copied;
    if (arrival.filledBytes === arrival.lines.length) arrival.end();
    return bytes.subarray(copied);
  }

  /** As with a large request, the bytes stay with the sender until its tenant has room for them. */
  private expectPayloadLines(bytes: number, share: RequestShare): () => Promise<Buffer> {
    const { request } = this;
    let onEnd: () => void;
    const ended = new Promise<void>((resolve) => (onEnd = resolve));
    const end = (): void => {
      this.arrival = undefined;
      onEnd();
    };
    const arrival: Arrival = (this.arrival = { lines: Buffer.allocUnsafe(bytes), filledBytes: 0, end });
    this.messagesWithoutRoom++;
    request.pause();
    return async () => {
      await share.reserve(bytes);
      if (--this.messagesWithoutRoom === 0) request.resume();
      await ended;
      if (arrival.filledBytes < bytes)
        throw Problem.invalid({ field: 'body', message: 'ended before it was complete' });
      return arrival.lines;
    };
  }

  /** False if the line breaks the rules. */
  private begin(bytes: Buffer): boolean {
    // The echo of an empty line shows the worker that whatever lies between them passes lines on at once, both ways.
    if (!this.wasGreeted) {
      if (bytes.length === 0) this.response.write('\n');
      return (this.wasGreeted = bytes.length === 0);
    }
    const line = textOf(bytes);
    const [head, id, route, declared = 0] = MESSAGE_HEAD.exec(line) ?? [];
    const payloadBytes = Number(declared);
    if (head === undefined || this.openMessages === MAX_OPEN_MESSAGES || payloadBytes > MAX_PAYLOAD_LINES_BYTES)
      return false;
    void this.serve(id ?? '', route as Message['route'], line.slice(head.length), payloadBytes);
    return true;
  }

  /** Like a request, a message counts as open until its answer has left, and its tenant pays for a refusal or a large answer. */
  private async serve(id: string, route: Message['route'], json: string, payloadBytes: number): Promise<void> {
    const share = this.share.forMessage();
    const readPayloadLines = payloadBytes > 0 ? this.expectPayloadLines(payloadBytes, share) : undefined;
    const close = (answerBytes = 0): void => {
      this.openMessages--;
      share.answer(answerBytes);
      share.close();
    };
    this.openMessages++;
    const answer = await this.answer({ route, json, share, readPayloadLines }).then(stringifyJson, () => undefined);
    if (answer !== undefined && answer.length <= SMALL_ANSWER_BYTES) {
      if (this.hasEnded || !this.response.socket?.writable) close();
      else this.response.write(`${id} ${answer}\n`, () => close());
      return;
    }
    if (answer === undefined) await share.payForRefusal().catch(() => undefined);
    close(answer?.length);
    this.end();
  }
}

function textOf(bytes: Buffer): string {
  try {
    return utf8.decode(bytes);
  } catch {
    return '';
  }
}
