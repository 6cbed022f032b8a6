import { RunFailedError } from './errors.js';
import { follow } from './follow.js';
import { segment, type Transport } from './transport.js';
import type { Abortable, FollowOptions, Repeatable, Run, RunEvent, RunToken, RunTokenOptions, Step } from './types.js';

/** Each request of a wait lasts this long, which is within the timeouts of most proxies. */
const WAIT_SECONDS = 20;

/** One run. It holds nothing but the id, so any process can make one with `berthage.run(id)`. */
export class RunHandle<Output = unknown> {
  // These are hidden from `JSON.stringify`, so that a handle which is sent to a browser does not take the token along.
  readonly #transport: Transport;
  readonly #path: string;

  constructor(
    transport: Transport,
    readonly id: string,
  ) {
    this.#transport = transport;
    this.#path = `/runs/${segment(id)}`;
  }

  get({ signal }: Abortable = {}): Promise<Run<Output>> {
    return this.#transport.json({ path: this.#path, signal });
  }

  /** Gives the run once it has ended, however it ended. */
  async wait({ signal }: Abortable = {}): Promise<Run<Output>> {
    const request = { path: this.#path, query: { wait: WAIT_SECONDS }, signal, isWait: true };
    for (;;) {
      const run = await this.#transport.json<Run<Output>>(request);
      if (run.endedAt !== null) return run;
    }
  }

  /** Waits for the run's output, or throws `RunFailedError`. */
  async result(options?: Abortable): Promise<Output> {
    const run = await this.wait(options);
    if (run.status !== 'completed') throw new RunFailedError(run);
    return run.output as Output;
  }

  /** The run's events from its start until its end. After a broken connection it goes on with no gap and no repeat. */
  follow(options: FollowOptions = {}): AsyncGenerator<RunEvent, void> {
    return follow(this.#transport, this.#path, options);
  }

  /** A step with its input and result. */
  step(stepId: string, { signal }: Abortable = {}): Promise<Step> {
    return this.#transport.json({ path: `${this.#path}/steps/${segment(stepId)}`, signal });
  }

  /** With `stepId`, it answers that wait alone, and is refused if the wait has ended. */
  async signal(name: string, value?: unknown, options: Repeatable & { stepId?: string } = {}): Promise<void> {
    const { signal, idempotencyKey, ...fields } = options;
    const body = { ...fields, name, value };
    await this.#transport.json({ path: `${this.#path}/signals`, body, signal, idempotencyKey });
  }

  cancel({ signal }: Abortable = {}): Promise<Run<Output>> {
    return this.#transport.json({ path: `${this.#path}/cancel`, body: {}, signal });
  }

  /** A short-lived token for this run alone, which a browser may hold. */
  createToken({ signal, ...body }: RunTokenOptions = {}): Promise<RunToken> {
    return this.#transport.json({ path: `${this.#path}/tokens`, body, signal });
  }
}
