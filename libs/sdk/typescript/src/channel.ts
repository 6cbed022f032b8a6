import { AsyncResource } from 'node:async_hooks';
import type { ClientRequest } from 'node:http';
import { MAX_PAYLOAD_LINES_BYTES } from '@berthage/contracts';
import type { ChannelMessage } from './payload-lines.js';

/** A worker is busy once it has sent this many messages with no longer gap. Before that, a channel would save little. */
const BUSY = { messages: 20, maxGapMs: 1000 };
/** The server takes lines of 16 KiB, and this leaves room for a line's head. */
const MAX_MESSAGE_BYTES = 16_000;
const GREETING_TIMEOUT_MS = 2000;
const REOPEN_AFTER_MS = 1000;
const MAX_REOPEN_AFTER_MS = 10 * 60_000;

export class Timeout extends Error {}

interface Unanswered {
  resolve: (answer: unknown) => void;
  reject: (error: Timeout) => void;
  timer: NodeJS.Timeout;
}

/**
 * One request that stays open while the worker is busy, and carries its claims and records as lines. It is only a shortcut:
 * whatever it cannot carry, or leaves unanswered, is sent as an ordinary request.
 */
export class Channel {
  /** Its callbacks serve every run, so they must not belong to the one whose message happens to open it. */
  private readonly scope = new AsyncResource('BerthageChannel');
  private readonly unanswered = new Map<number, Unanswered>();
  private request: ClientRequest | undefined;
  /** The server has echoed the greeting, so nothing in between holds lines back. */
  private isReady = false;
  private lastId = 0;
  private lastMessageAt = 0;
  private messagesInARow = 0;
  private failures = 0;
  private reopensAt = 0;
  private watchedSignal: AbortSignal | undefined;

  constructor(private readonly startRequest: () => ClientRequest) {}

  /** Undefined, at once or later, if the message has to go as an ordinary request. Rejects if the server is too slow. */
  send(route: string, message: ChannelMessage, timeoutMs: number, signal?: AbortSignal): Promise<unknown> | undefined {
    const { request } = this;
    if (request === undefined) this.openIfBusy();
    if (request === undefined || !this.isReady || signal?.aborted) return;
    const { body, payloadLines = [] } = message;
    const json = JSON.stringify(body);
    const payloadBytes = payloadLines.reduce((bytes, line) => bytes + Buffer.byteLength(line), 0);
    if (Buffer.byteLength(json) > MAX_MESSAGE_BYTES || payloadBytes > MAX_PAYLOAD_LINES_BYTES) return;

    // Only the end of the channel tells the server that nobody waits for this answer any more.
    if (signal) this.closeOn(signal);
    const id = ++this.lastId;
    request.write(`${id} ${route}${payloadBytes > 0 ? `+${payloadBytes}` : ''} ${json}\n`);
    for (const line of payloadLines) request.write(line);
    return new Promise((resolve, reject) => {
      this.unanswered.set(id, { resolve, reject, timer: setTimeout(this.onTimeout, timeoutMs) });
    });
  }

  /** Each failure in a row makes the next try wait longer, since a proxy that does not pass a channel never will. */
  close({ hasFailed = false } = {}): void {
    if (this.request === undefined) return;
    this.request.destroy();
    this.request = undefined;
    this.isReady = false;
    this.failures = hasFailed ? this.failures + 1 : 0;
    this.reopensAt = Date.now() + Math.min(MAX_REOPEN_AFTER_MS, REOPEN_AFTER_MS * 4 ** this.failures);
    for (const id of this.unanswered.keys()) this.settle(id, undefined);
  }

  private readonly onAbort = (): void => this.close();

  /** The other messages give up too, so that they try the next server and do not wait for this one again. */
  private readonly onTimeout = (): void => {
    for (const { reject } of this.unanswered.values()) reject(new Timeout('no answer in time'));
    this.close({ hasFailed: true });
  };

  private closeOn(signal: AbortSignal): void {
    if (signal !== this.watchedSignal) signal.addEventListener('abort', this.onAbort, { once: true });
    this.watchedSignal = signal;
  }

  private openIfBusy(): void {
    const now = Date.now();
    this.messagesInARow = now - this.lastMessageAt <= BUSY.maxGapMs ? this.messagesInARow + 1 : 1;
    this.lastMessageAt = now;
    if (this.messagesInARow >= BUSY.messages && now >= this.reopensAt) this.scope.runInAsyncScope(() => this.open());
  }

  private open(): void {
    const request = (this.request = this.startRequest());
    const end = (): void => {
      if (this.request === request) this.close({ hasFailed: !this.isReady });
    };
    setTimeout(() => this.isReady || end(), GREETING_TIMEOUT_MS).unref();
    request.on('error', end).on('close', end);
    request.on('socket', (socket) => socket.setTimeout(0).unref());
    request.on('response', (response) => {
      if (response.statusCode !== 200) return end();
      let unfinished = '';
      response.setEncoding('utf8').on('error', end).on('end', end);
      response.on('data', (text: string) => {
        const lines = (unfinished + text).split('\n');
        unfinished = lines.pop() ?? '';
        for (const line of lines) if (this.request === request) this.receive(line);
      });
      // Some proxies stop passing a request on once its response has begun, so the greeting comes after that.
      request.write('\n');
    });
    request.flushHeaders();
  }

  private receive(line: string): void {
    if (line === '') return void (this.isReady = true);
    const space = line.indexOf(' ');
    try {
      this.settle(Number(line.slice(0, space)), JSON.parse(line.slice(space + 1)));
    } catch {
      this.close({ hasFailed: true });
    }
  }

  private settle(id: number, answer: unknown): void {
    const message = this.unanswered.get(id);
    this.unanswered.delete(id);
    clearTimeout(message?.timer);
    message?.resolve(answer);
  }
}
