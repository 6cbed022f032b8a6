import { type ComponentProps, type ReactNode, useId } from 'react';
import { useAction } from '../api/hooks';
import { ErrorNotice } from './notice';

/** What was typed into a form. */
export class Typed {
  constructor(private readonly data: FormData) {}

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
      throw new Error(`${name}: ${(error as Error).message}`, { cause: error });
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

export interface FormProps<Result> {
  submit: string;
  send: (typed: Typed) => Promise<Result>;
  onDone?: (result: Result) => void;
  onCancel?: () => void;
  isDangerous?: boolean;
  children?: ReactNode;
}

export function Form<Result>({ submit, send, onDone, onCancel, isDangerous, children }: FormProps<Result>): ReactNode {
  const action = useAction(async (typed: Typed) => {
    const result = await send(typed);
    onDone?.(result);
  });
  return (
    <form
      className="stack"
      onSubmit={(event) => {
        event.preventDefault();
        if (!action.isPending) action.mutate(new Typed(new FormData(event.currentTarget)));
      }}
    >
      {children}
      <ErrorNotice error={action.error} />
      <div className="row buttons">
        {onCancel && (
          <button type="button" onClick={onCancel}>
            Cancel
          </button>
        )}
        <button className={isDangerous ? 'danger' : 'primary'} aria-busy={action.isPending}>
          {submit}
        </button>
      </div>
    </form>
  );
}

interface Labelled {
  label: string;
  hint?: string;
}

function Control({ label, hint, children }: Labelled & { children: (ids: object) => ReactNode }): ReactNode {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      {children({ id, 'aria-describedby': hint && `${id}-hint` })}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

export function Field({ label, hint, ...input }: Labelled & ComponentProps<'input'>): ReactNode {
  return (
    <Control label={label} hint={hint}>
      {(ids) => <input required autoComplete="off" spellCheck={false} {...ids} {...input} />}
    </Control>
  );
}

export function TextArea({ label, hint, ...area }: Labelled & ComponentProps<'textarea'>): ReactNode {
  return (
    <Control label={label} hint={hint}>
      {(ids) => <textarea rows={4} autoComplete="off" spellCheck={false} {...ids} {...area} />}
    </Control>
  );
}

/** A value, or a value and what to call it. */
export type Choice = string | readonly [value: string, label: string];

export function Options({ of }: { of: readonly Choice[] }): ReactNode {
  return of.map((choice) => {
    const [value, label] = typeof choice === 'string' ? [choice, choice] : choice;
    return (
      <option key={value} value={value}>
        {label}
      </option>
    );
  });
}

export function Select({
  label,
  hint,
  choices,
  ...select
}: Labelled & { choices: readonly Choice[] } & ComponentProps<'select'>): ReactNode {
  return (
    <Control label={label} hint={hint}>
      {(ids) => (
        <select {...ids} {...select}>
          <Options of={choices} />
        </select>
      )}
    </Control>
  );
}

export function Check({ label, hint, ...input }: Labelled & ComponentProps<'input'>): ReactNode {
  return (
    <label className="check">
      <input type="checkbox" {...input} />
      <span>
        {label}
        {hint && <small>{hint}</small>}
      </span>
    </label>
  );
}

export function Group({ legend, children }: { legend: string; children: ReactNode }): ReactNode {
  return (
    <fieldset>
      <legend>{legend}</legend>
      {children}
    </fieldset>
  );
}
