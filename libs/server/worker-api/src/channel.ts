import type { IncomingMessage, ServerResponse } from 'node:http';
import { stringifyJson } from '@berthage/contracts';
import { type RequestShare, SMALL_ANSWER_BYTES, SMALL_BODY_BYTES } from '@berthage/platform';

/** An SDK has a claim and two records open at most. */
const MAX_OPEN_MESSAGES = 8;
const NEWLINE = 0x0a;
const MESSAGE_HEAD = /^(\d{1,15}) (claim|record) /;

const utf8 = new TextDecoder('utf-8', { fatal: true });

export interface Message {
  route: 'claim' | 'record';
  json: string;
  share: RequestShare;
}

/**
 * One request that stays open, with a line for each message in its body and a line for each answer in its response. It carries
 * only what is small and succeeds. Anything else ends it, and the worker repeats what is unanswered as ordinary requests. So
 * refusals, large bodies and large answers all keep to the one path that has the rules for them.
 */
export class Channel {
  lastHeardAt = Date.now();
  private unfinishedLine: Buffer | undefined;
  private wasGreeted = false;
  private openMessages = 0;

  constructor(
    request: IncomingMessage,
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
  }

  private receive(chunk: Buffer): void {
    if (this.hasEnded) return;
    let rest = this.unfinishedLine ? Buffer.concat([this.unfinishedLine, chunk]) : chunk;
    for (let length; (length = rest.indexOf(NEWLINE)) !== -1; rest = rest.subarray(length + 1)) {
      this.lastHeardAt = Date.now();
      if (length > SMALL_BODY_BYTES || !this.begin(rest.subarray(0, length))) return this.end();
    }
    this.unfinishedLine = rest.length > 0 ? rest : undefined;
    if (rest.length > SMALL_BODY_BYTES) this.end();
  }

  /** False if the line breaks the rules. */
  private begin(bytes: Buffer): boolean {
    // The echo of an empty line shows the worker that whatever lies between them passes lines on at once, both ways.
    if (!this.wasGreeted) {
      if (bytes.length === 0) this.response.write('\n');
      return (this.wasGreeted = bytes.length === 0);
    }
    const line = textOf(bytes);
    const [head, id, route] = MESSAGE_HEAD.exec(line) ?? [];
    if (head === undefined || this.openMessages === MAX_OPEN_MESSAGES) return false;
    void this.serve(id ?? '', route as Message['route'], line.slice(head.length));
    return true;
  }

  /** Like a request, a message counts as open until its answer has left, and its tenant pays for a refusal or a large answer. */
  private async serve(id: string, route: Message['route'], json: string): Promise<void> {
    const share = this.share.forMessage();
    const close = (answerBytes = 0): void => {
      this.openMessages--;
      share.answer(answerBytes);
      share.close();
    };
    this.openMessages++;
    const answer = await this.answer({ route, json, share }).then(stringifyJson, () => undefined);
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
