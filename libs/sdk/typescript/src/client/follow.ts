import type * as wire from '@berthage/contracts';
import type { Transport } from './transport.js';
import type { FollowOptions, RunEvent } from './types.js';

/** A run's events up to its end. Whenever the stream breaks, it asks for those after the last one that it gave. */
export async function* follow(
  transport: Transport,
  runPath: string,
  { lastEventId, steps, signal }: FollowOptions,
): AsyncGenerator<RunEvent, void> {
  const request = { path: `${runPath}/events`, query: { steps }, signal, isWait: true };
  let retry = transport.retrier(request);
  for (;;) {
    const headers = lastEventId ? { 'last-event-id': lastEventId } : undefined;
    let [unread, hasContent] = ['', false];
    let failure: unknown;
    try {
      for await (const text of transport.read({ ...request, headers }, 'text/event-stream')) {
        if (!hasContent) retry = transport.retrier(request);
        hasContent = true;
        unread += text;
        // Parsing waits for a line's end. Otherwise a large chunk would be searched again with each part of it that
        // arrives.
        if (!text.includes('\n')) continue;
        const blocks = unread.split('\n\n');
        unread = blocks.pop() ?? '';
        for (const event of blocks.flatMap(parseEvent)) {
          signal?.throwIfAborted();
          lastEventId = event.id;
          yield event;
          if (event.type === 'run' && event.run.endedAt !== null) return;
        }
      }
      // An answer without content means that the run has ended and that nothing follows that id.
      if (!hasContent && lastEventId) return;
    } catch (error) {
      failure = error;
    }
    await retry(failure);
  }
}

/** Parses one event. A comment, or a type that a later server may add, gives an empty list. */
function parseEvent(block: string): RunEvent | [] {
  const field = (name: string): string =>
    block
      .split('\n')
      .find((line) => line.startsWith(`${name}: `))
      ?.slice(name.length + 2) ?? '';
  const [type, id] = [field('event'), field('id')];
  const data = (): unknown => JSON.parse(field('data'));
  switch (type) {
    case 'chunk':
      return { type, id, ...(data() as { stepId: string; value: unknown }) };
    case 'reset':
      return { type, id, ...(data() as { stepId: string }) };
    case 'truncated':
      return { type, id };
    case 'step':
      return { type, id, step: data() as wire.StepSummary };
    case 'run':
      return { type, id, run: data() as wire.RunSummary };
    default:
      return [];
  }
}
