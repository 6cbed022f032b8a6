import { INTERRUPTS, ON_INTERRUPT } from './shared.js';

const EXPRESSION = `globalThis[Symbol.for(${JSON.stringify(ON_INTERRUPT)})]?.()`;

/**
 * Has the main thread do its accounts, even in a loop that never yields: V8 serves the inspector between any two steps of
 * JavaScript. This opens no port, and leaves the debugger off, so a `debugger` statement stays without effect.
 */
export class Interrupts {
  private sent = 0;
  private isPossible = process.features.inspector;

  constructor(private readonly cells: Int32Array) {}

  /** Says whether one was sent. None is while the last is unanswered. */
  send(): boolean {
    if (!this.isPossible || Atomics.load(this.cells, INTERRUPTS) < this.sent) return false;
    try {
      const session = new (process.getBuiltinModule('node:inspector').Session)();
      session.connectToMainThread();
      session.post('Runtime.evaluate', { expression: EXPRESSION, silent: true });
      // With a session left open, Node would print at its exit that it waits for a debugger.
      session.disconnect();
      this.sent++;
    } catch {
      // Node's permission model forbids the inspector.
      this.isPossible = false;
    }
    return this.isPossible;
  }
}
