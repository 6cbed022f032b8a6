import { paint, plain } from '../terminal/text';

export function say(text: string): void {
  console.error(paint('cyan', `berthage dev: ${plain(text)}`, process.stderr));
}

/**
 * The worker writes straight to the terminal, so that it keeps its colours. Its last line may be unfinished, or end in a
 * carriage return as a progress bar does, and whatever came next on that line would overwrite it.
 */
export function sayBelowOutput(text: string): void {
  console.error();
  say(text);
}
