import type { StepName } from './shared.js';

const [SWITCHES, IS_RUNNING, OPEN_STEPS, STEP_INDEX, TOKEN_BYTES, NAME_BYTES] = [0, 1, 2, 3, 4, 5];
const TOKEN_AT = 6 * Int32Array.BYTES_PER_ELEMENT;
const NAME_AT = TOKEN_AT + 64;
/** A name has at most 200 UTF-16 units, of up to three bytes each. */
const SIZE = NAME_AT + 600;

export interface Running {
  /** Counts the switches between callbacks, so that two readings show whether the same callback is still running. */
  switches: number;
  token: string;
  openSteps: number;
  step: StepName | undefined;
}

/** Says in shared memory whose code the main thread is in, which the monitor can read even during one long native call. */
export class RunningCode {
  private readonly cells: Int32Array;
  private readonly text: Buffer;
  private written: { token?: string; name?: string } = {};

  constructor(readonly shared = new SharedArrayBuffer(SIZE)) {
    this.cells = new Int32Array(shared);
    this.text = Buffer.from(shared);
  }

  set(token: string, openSteps: number, step: StepName | undefined): void {
    const { cells, text, written } = this;
    this.clear();
    if (written.token !== token) cells[TOKEN_BYTES] = text.write((written.token = token), TOKEN_AT);
    if (step && written.name !== step.name) cells[NAME_BYTES] = text.write((written.name = step.name), NAME_AT);
    cells[OPEN_STEPS] = openSteps;
    cells[STEP_INDEX] = step?.index ?? -1;
    Atomics.store(cells, IS_RUNNING, 1);
  }

  clear(): void {
    Atomics.store(this.cells, IS_RUNNING, 0);
    Atomics.add(this.cells, SWITCHES, 1);
  }

  /** Undefined if no run's code is running, or if that changed during the reading. */
  get(): Running | undefined {
    const { cells, text } = this;
    const switches = Atomics.load(cells, SWITCHES);
    if (Atomics.load(cells, IS_RUNNING) === 0) return undefined;
    const index = Atomics.load(cells, STEP_INDEX);
    const name = text.toString('utf8', NAME_AT, NAME_AT + Atomics.load(cells, NAME_BYTES));
    const token = text.toString('utf8', TOKEN_AT, TOKEN_AT + Atomics.load(cells, TOKEN_BYTES));
    const openSteps = Atomics.load(cells, OPEN_STEPS);
    if (Atomics.load(cells, SWITCHES) !== switches) return undefined;
    return { switches, token, openSteps, step: index < 0 ? undefined : { index, name } };
  }
}
