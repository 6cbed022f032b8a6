import type { Invocation } from '../invocation';
import { paint } from './text';

const FRAMES = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';
const CLEAR_LINE = '\r\x1b[2K';

/** Says on standard error what is going on: one line that changes in a terminal, and a line for each change in a pipe. */
export class Progress {
  private text = '';
  private frame = 0;
  /** `write` has left a line unfinished, which the progress must not break into or draw over. */
  private isMidLine = false;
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
    if (this.isMidLine) return;
    if (this.timer === undefined && !this.isQuiet && text !== this.text) this.invocation.console.error(text);
    this.text = this.timer === undefined ? text : `${text}${detail}`;
  }

  /** A line that stays, above the one that changes. */
  print(line: string): void {
    this.endLine();
    if (this.timer !== undefined) this.invocation.io.stderr.write(CLEAR_LINE);
    if (this.timer !== undefined || !this.isQuiet) this.invocation.console.error(line);
  }

  /** Text that stays, and whose line may go on in the next call. It is not progress, so it is written even when that is quiet. */
  write(text: string): void {
    if (text === '') return;
    this.invocation.io.stderr.write(this.timer !== undefined && !this.isMidLine ? CLEAR_LINE + text : text);
    this.isMidLine = !text.endsWith('\n');
  }

  endLine(): void {
    if (this.isMidLine) this.write('\n');
  }

  stop(): void {
    this.endLine();
    clearInterval(this.timer);
    if (this.timer !== undefined) this.invocation.io.stderr.write(CLEAR_LINE);
  }

  private draw(): void {
    const { stderr } = this.invocation.io;
    const spinner = paint('cyan', FRAMES[this.frame++ % FRAMES.length] ?? '', stderr);
    if (this.text !== '' && !this.isMidLine)
      stderr.write(`${CLEAR_LINE}${spinner} ${this.text.slice(0, (stderr.columns || 80) - 3)}`);
  }
}
