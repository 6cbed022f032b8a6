import { INTERRUPTS, ON_INTERRUPT } from './shared.js';

/** An interrupt that finds the stack full is never answered, so another is sent after this long. */
const GIVE_UP_AFTER_MS = 2000;
const EXPRESSION = `globalThis[Symbol.for(${JSON.stringify(ON_INTERRUPT)})]?.()`;

/**
 * Has the main thread do its accounts, even in a loop that never yields: V8 serves the inspector between any two steps of
 * JavaScript. This opens no port, and leaves the debugger off, so a `debugger` statement stays without effect.
 *
 * The code that an interrupt runs must use no regular expression. V8 also serves it in the middle of a global one, and
 * keeps the matches of both in one buffer, so the run would get wrong matches.
 */
export class Interrupts {
  private last = { at: -Infinity, answered: 0 };
  private isPossible = process.features.inspector;

  constructor(private readonly cells: Int32Array) {}

  /** Sends an interrupt unless the last one is still unanswered, and says whether it did. */
  send(): boolean {
    const [at, answered] = [performance.now(), Atomics.load(this.cells, INTERRUPTS)];
    if (!this.isPossible || (answered === this.last.answered && at - this.last.at < GIVE_UP_AFTER_MS)) return false;
    try {
      const session = new (process.getBuiltinModule('node:inspector').Session)();
      session.connectToMainThread();
      session.post('Runtime.evaluate', { expression: EXPRESSION, silent: true });
      // With a session left open, Node would print at its exit that it waits for a debugger.
      session.disconnect();
      this.last = { at, answered };
    } catch {
      // Node's permission model forbids the inspector.
      this.isPossible = false;
    }
    return this.isPossible;
  }
}
