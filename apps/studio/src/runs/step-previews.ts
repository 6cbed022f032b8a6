import type { ListedStep } from '@berthage/contracts';

/** So much of a shared start is kept, to show what the differing part is a part of. */
const CONTEXT = 16;

/** A line for each step, by its id. Among steps of one name, a long start that all share is left out, so that they differ in sight. */
export function previewsOf(steps: readonly ListedStep[]): Map<string, string> {
  const previews = new Map<string, string>();
  for (const namesakes of Map.groupBy(steps, ({ name }) => name).values()) {
    const texts = namesakes.map(previewOf);
    const cut = sharedLength(texts.filter(Boolean)) - CONTEXT;
    for (const [at, { id }] of namesakes.entries()) {
      const text = texts[at] ?? '';
      previews.set(id, cut > CONTEXT && text !== '' ? `…${text.slice(cut).toWellFormed()}` : text);
    }
  }
  return previews;
}

function previewOf({ kind, inputPreview, resultPreview }: ListedStep): string {
  // What Berthage itself stores for a sleep or a child says nothing to a reader.
  if (kind === 'sleep' || kind === 'child') return '';
  const isTelling = (json: string | null | undefined): json is string => Boolean(json) && json !== 'null';
  return [isTelling(inputPreview) && inputPreview, isTelling(resultPreview) && `→ ${resultPreview}`]
    .filter(Boolean)
    .join(' ');
}

/** 0 if the texts are all alike, since nothing would be left of them. */
function sharedLength([first = '', ...rest]: string[]): number {
  if (rest.every((text) => text === first)) return 0;
  let length = 0;
  while (rest.every((text) => text[length] === first[length])) length++;
  return length;
}
