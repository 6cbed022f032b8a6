import type { Invocation } from '../invocation';
import { paint } from './text';

const FRAMES = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';
const CLEAR_LINE = '\r\x1b[2K';

/** Says on standard error what is going on: one line that changes in a terminal, and a line for each change in a pipe. */
export class Progress {
  private text = '';
  private frame = 0;
  private readonly timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly invocation: Invocation,
    private readonly isQuiet: boolean,
  ) {
    const { stderr, env } = invocation.io;
    if (stderr.isTTY && env.TERM !== 'dumb') this.timer = setInterval(() => this.draw(), 80).unref();
  }

  /** `detail` changes too often to be worth a line in a pipe. */
  update(text: string, detail = ''): void {
    if (this.timer === undefined && !this.isQuiet && text !== this.text) this.invocation.console.error(text);
    this.text = this.timer === undefined ? text : `${text}${detail}`;
  }

  /** A line that stays, above the one that changes. */
  print(line: string): void {
    if (this.timer !== undefined) this.invocation.io.stderr.write(CLEAR_LINE);
    if (this.timer !== undefined || !this.isQuiet) this.invocation.console.error(line);
  }

  stop(): void {
    clearInterval(this.timer);
    if (this.timer !== undefined) this.invocation.io.stderr.write(CLEAR_LINE);
  }

  private draw(): void {
    const { stderr } = this.invocation.io;
    const spinner = paint('cyan', FRAMES[this.frame++ % FRAMES.length] ?? '', stderr);
    if (this.text !== '') stderr.write(`${CLEAR_LINE}${spinner} ${this.text.slice(0, (stderr.columns || 80) - 3)}`);
  }
}
