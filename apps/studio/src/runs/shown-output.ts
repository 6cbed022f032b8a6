/** Laying out more than this would freeze the page. */
const MAX_CHARACTERS = 50_000;
const MAX_STEPS = 200;

export interface Chunk {
  stepId: string;
  value: unknown;
}

export interface StepText {
  stepId: string;
  text: string;
  /** Its beginning is left out. */
  isCut: boolean;
}

/** The newest of a run's live output, by step. Strings run on as text, and any other value is a line of JSON. */
export class ShownOutput {
  private readonly texts = new Map<string, string>();

  add({ stepId, value }: Chunk): void {
    const before = this.texts.get(stepId) ?? '';
    const text = before + (typeof value === 'string' ? value : `${JSON.stringify(value)}\n`);
    this.texts.set(stepId, text.length > 4 * MAX_CHARACTERS ? text.slice(-2 * MAX_CHARACTERS) : text);
    const [oldest] = this.texts.keys();
    if (oldest !== undefined && this.texts.size > MAX_STEPS) this.texts.delete(oldest);
  }

  reset(stepId: string): void {
    this.texts.delete(stepId);
  }

  get steps(): StepText[] {
    const steps: StepText[] = [];
    let room = MAX_CHARACTERS;
    for (const [stepId, text] of [...this.texts].reverse()) {
      if (room <= 0) break;
      steps.unshift({ stepId, text: text.slice(-room), isCut: text.length > room });
      room -= text.length;
    }
    return steps;
  }
}
