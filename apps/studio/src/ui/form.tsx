import { ApiError } from '@berthage/client';
import { type ComponentProps, createContext, type ReactNode, use, useEffect, useId, useRef, useState } from 'react';
import type { Intent } from '../api/intent';
import { type ChangeState, useChange } from '../api/use-change';
import { ChangeNotice } from './change-notice';
import { controlOf, FieldRefusal, labelOf, Typed } from './typed';

export type { Typed };

const TypedSoFar = createContext<Typed | undefined>(undefined);
const RefusedFields = createContext<readonly string[]>([]);

/** What the enclosing form holds now, for saying what it would do before it is sent. Undefined until a field is changed. */
export function useTyped(): Typed | undefined {
  return use(TypedSoFar);
}

export interface FormProps<Result> {
  submit: string;
  send: (typed: Typed, api: Intent) => Promise<Result>;
  onDone?: (result: Result) => void;
  onRefused?: (error: Error) => void;
  onCancel?: () => void;
  isDangerous?: boolean;
  /** False while there is nothing to send, or its preview is missing. */
  isReady?: boolean;
  /** For a form that only asks something. Any other is sent successfully once. */
  isRepeatable?: boolean;
  children?: ReactNode;
}

export function Form<Result>(props: FormProps<Result>): ReactNode {
  const { submit, send, onCancel, isDangerous, isReady = true, children } = props;
  const { state, ...change } = useChange(props);
  const [form, setForm] = useState<HTMLFormElement | null>(null);
  const [typed, setTyped] = useState<Typed>();
  const button = useRef<HTMLButtonElement>(null);
  useEffect(() => {
    if (state.status !== 'refused' && state.status !== 'uncertain') return;
    const [field] = refusedFieldsOf(state);
    const control = form && field !== undefined ? controlOf(form, field) : null;
    (control ?? button.current)?.focus();
  }, [state, form]);
  // A dialog that had to load its form has given the focus to the only button that it had.
  useEffect(() => {
    if (document.activeElement?.matches('dialog .dismiss')) form?.querySelector<HTMLElement>('input, select')?.focus();
  }, [form]);

  // Until it is known what became of a change, a dialog can only ask for the same again.
  const isInDoubt = state.status === 'uncertain' && onCancel !== undefined;
  const isSending = state.status === 'sending';
  // Beside "Cancel run", a button named "Cancel" could mean either.
  const dismissal = submit.startsWith('Cancel') ? 'Go back' : 'Cancel';
  return (
    <form
      ref={setForm}
      className="stack"
      onChange={({ currentTarget }) => {
        setTyped(new Typed(currentTarget));
        if (!isSending) change.abandon();
      }}
      onSubmit={(event) => {
        event.preventDefault();
        const sent = new Typed(event.currentTarget);
        if (isReady || isInDoubt) change.submit((api) => send(sent, api));
      }}
    >
      <fieldset className="stack fields" disabled={isInDoubt} role="none">
        <TypedSoFar value={typed}>
          <RefusedFields value={refusedFieldsOf(state)}>{children}</RefusedFields>
        </TypedSoFar>
      </fieldset>
      <ChangeNotice state={state} labelOf={(field) => (form ? labelOf(form, field) : undefined)} />
      <div className="row buttons">
        {onCancel && (
          <button type="button" disabled={isSending} onClick={onCancel}>
            {isInDoubt ? 'Close' : dismissal}
          </button>
        )}
        <button
          ref={button}
          type="submit"
          className={isDangerous ? 'danger' : 'primary'}
          disabled={!isReady && !isInDoubt && !isSending}
          aria-busy={isSending}
        >
          {isInDoubt ? 'Try again' : submit}
        </button>
      </div>
    </form>
  );
}

function refusedFieldsOf(state: ChangeState<unknown>): string[] {
  if (state.status !== 'refused') return [];
  if (state.error instanceof FieldRefusal) return [state.error.field];
  const errors = state.error instanceof ApiError ? state.error.problem.errors : undefined;
  return (errors ?? []).map(({ field }) => field.replace(/\..*/s, ''));
}

interface Labelled {
  label: string;
  hint?: string;
}

function Control({
  label,
  hint,
  name = '',
  children,
}: Labelled & { name?: string; children: (ids: object) => ReactNode }): ReactNode {
  const id = useId();
  const isRefused = use(RefusedFields).includes(name);
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      {children({ id, 'aria-describedby': hint && `${id}-hint`, 'aria-invalid': isRefused || undefined })}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

export function Field({ label, hint, ...input }: Labelled & ComponentProps<'input'>): ReactNode {
  return (
    <Control label={label} hint={hint} name={input.name}>
      {(ids) => <input required autoComplete="off" spellCheck={false} {...ids} {...input} />}
    </Control>
  );
}

export function TextArea({ label, hint, ...area }: Labelled & ComponentProps<'textarea'>): ReactNode {
  return (
    <Control label={label} hint={hint} name={area.name}>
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
    <Control label={label} hint={hint} name={select.name}>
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
