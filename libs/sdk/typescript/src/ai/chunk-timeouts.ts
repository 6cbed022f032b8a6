// The AI SDK times the gaps between a stream's chunks, but gets no chunk before the whole answer is recorded.
// `ai` 6 is sent an empty part for each of the provider's. `ai` 7 counts only content, so its timers are run here instead.
import type { CallSettings } from './call-settings.js';
import type { Part } from './stream-parts.js';

/** An empty part, which restarts the chunk timer of `ai` 6 and is not passed on to the user's code. */
export const HEARTBEAT = { type: 'stream-start', warnings: [] };

const WHOLE_CONTENT = ['tool-call', 'file', 'reasoning-file'];

/** Aborts its signal when `timeout.firstChunkMs` or `timeout.chunkMs` of `ai` 7 has passed, with the same reason. */
export class ChunkTimer {
  private readonly controller = new AbortController();
  private timer: NodeJS.Timeout | undefined;
  readonly signal = this.controller.signal;

  constructor(private readonly settings: CallSettings) {}

  onOpen(): void {
    this.start('First chunk', this.settings.firstChunkMs);
  }

  onPart({ type, delta }: Part): void {
    if (type === 'finish' || type === 'error') this.stop();
    else if (delta || WHOLE_CONTENT.includes(type)) this.start('Chunk', this.settings.chunkMs);
  }

  stop(): void {
    clearTimeout(this.timer);
  }

  private start(label: string, timeoutMs: number | undefined): void {
    this.stop();
    if (typeof timeoutMs !== 'number') return;
    const expire = (): void =>
      this.controller.abort(new DOMException(`${label} timeout of ${timeoutMs}ms exceeded`, 'TimeoutError'));
    this.timer = setTimeout(expire, timeoutMs);
  }
}
