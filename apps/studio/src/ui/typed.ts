/** What was typed into one field cannot be used. */
export class FieldRefusal extends Error {
  constructor(
    readonly field: string,
    message: string,
  ) {
    super(message);
  }
}

/** A control is named after the API's field that it fills, which is how a refusal finds its way back to it. */
export function controlOf(form: HTMLFormElement, field: string): HTMLInputElement | null {
  return form.querySelector(`[name="${CSS.escape(field)}"]`);
}

export function labelOf(form: HTMLFormElement, field: string): string | undefined {
  const control = controlOf(form, field);
  const legend = control?.closest('fieldset')?.querySelector(':scope > legend');
  // A checkbox's label has its hint inside it, after its own words.
  const label = control?.labels?.[0];
  return (legend ?? label?.querySelector('span')?.firstChild ?? label)?.textContent ?? undefined;
}

/** What was typed into a form. */
export class Typed {
  private readonly data: FormData;

  constructor(private readonly form: HTMLFormElement) {
    this.data = new FormData(form);
  }

  text(name: string): string {
    // A browser sends each line end of a text area as CR LF.
    return ((this.data.get(name) ?? '') as string).replaceAll('\r\n', '\n');
  }

  optional(name: string): string | undefined {
    return this.text(name).trim() || undefined;
  }

  number(name: string): number {
    return Number(this.text(name));
  }

  /** A refusal says which field it is about. */
  parsed<Value>(name: string, parse: (text: string) => Value): Value {
    try {
      return parse(this.text(name));
    } catch (error) {
      throw new FieldRefusal(name, `${labelOf(this.form, name) ?? name}: ${(error as Error).message}`);
    }
  }

  /** Undefined if none was chosen. */
  file(name: string): File | undefined {
    const file = this.data.get(name) as File;
    return file.name === '' ? undefined : file;
  }

  all(name: string): string[] {
    return this.data.getAll(name) as string[];
  }

  has(name: string): boolean {
    return this.data.has(name);
  }
}
