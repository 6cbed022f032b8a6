// A model is not told the `maxRetries` and `timeout` of the call that uses it, but `ai` 7 publishes them on a tracing channel.
import { AsyncLocalStorage } from 'node:async_hooks';
import { channel } from 'node:diagnostics_channel';

export interface CallSettings {
  maxRetries?: number;
  firstChunkMs?: number;
  chunkMs?: number;
}

interface TracingMessage {
  type: string;
  event: { maxRetries?: number; timeout?: number | CallSettings | null };
}

const settings = new AsyncLocalStorage<CallSettings | undefined>();
const starts = channel('tracing:ai:telemetry:start');
let isFollowing = false;

/** Must come before the call of `generateText` or `streamText` whose settings are wanted. */
export function followCallSettings(): void {
  if (isFollowing) return;
  isFollowing = true;
  starts.bindStore(settings, (message) => {
    const { type, event } = message as TracingMessage;
    if (type !== 'generateText' && type !== 'streamText') return settings.getStore();
    const { firstChunkMs, chunkMs } = (typeof event.timeout === 'object' ? event.timeout : undefined) ?? {};
    return { maxRetries: event.maxRetries, firstChunkMs, chunkMs };
  });
}

/** Empty on `ai` 6, and for a call whose telemetry is switched off. */
export function callSettings(): CallSettings {
  return settings.getStore() ?? {};
}

/** Only `ai` 7 has the setting `reasoning`, and it passes the key to a model even when there is no value. */
export function isVersion6(callOptions: object): boolean {
  return !('reasoning' in callOptions);
}
