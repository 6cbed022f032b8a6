import { createContext, type ReactNode, use, useCallback, useEffect, useId, useRef, useState } from 'react';
import { useLocation } from 'wouter';
import { Form, type FormProps } from './form';

type Content = (close: () => void) => ReactNode;
interface Shown {
  title: string;
  content: Content;
}

const Show = createContext<(shown: Shown) => void>(() => undefined);

/**
 * Holds the one open dialog. It is apart from the button that opened it, since a change often removes that button's
 * row while the dialog still has something to say.
 */
export function Dialogs({ children }: { children: ReactNode }): ReactNode {
  const [shown, setShown] = useState<Shown>();
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  const open = useCallback((element: HTMLDialogElement | null) => {
    dialog.current = element;
    if (element?.open === false) element.showModal();
  }, []);
  const close = useCallback(() => dialog.current?.close(), []);
  // The browser's Back button works while a dialog is open.
  const [path] = useLocation();
  useEffect(close, [path, close]);
  return (
    <Show value={setShown}>
      {children}
      {shown && (
        <dialog ref={open} aria-labelledby={titleId} onClose={() => setShown(undefined)}>
          <h2 id={titleId}>{shown.title}</h2>
          <Inside content={shown.content} close={close} />
        </dialog>
      )}
    </Show>
  );
}

function Inside({ content, close }: { content: Content; close: () => void }): ReactNode {
  return content(close);
}

interface ButtonProps {
  label: string;
  title: string;
  look?: 'primary' | 'quiet';
}

export function DialogButton({ label, title, look, children }: ButtonProps & { children: Content }): ReactNode {
  const show = use(Show);
  return (
    <button type="button" className={look} aria-haspopup="dialog" onClick={() => show({ title, content: children })}>
      {label}
    </button>
  );
}

type Asking<Result> = Omit<FormProps<Result>, 'onCancel'> & {
  /** Shown in place of the form once it has been sent. */
  after?: (result: Result) => ReactNode;
};

/** A button that asks before it acts, with whatever fields it is given. */
export function FormButton<Result>({
  label,
  title,
  look,
  submit = label,
  ...form
}: ButtonProps & Omit<Asking<Result>, 'submit'> & { submit?: string }): ReactNode {
  return (
    <DialogButton label={label} title={title} look={look}>
      {(close) => <FormInDialog {...form} submit={submit} close={close} />}
    </DialogButton>
  );
}

export function FormInDialog<Result>({
  after,
  onDone,
  close,
  ...form
}: Asking<Result> & { close: () => void }): ReactNode {
  const [sent, setSent] = useState<{ result: Result }>();
  if (sent) return <Outcome close={close}>{after?.(sent.result)}</Outcome>;
  const finish = (result: Result): void => {
    if (after) setSent({ result });
    else close();
    onDone?.(result);
  };
  return <Form {...form} onDone={finish} onCancel={close} />;
}

export function Outcome({ close, children }: { close: () => void; children: ReactNode }): ReactNode {
  return (
    <div className="stack">
      {children}
      <div className="row buttons">
        <button type="button" autoFocus onClick={close}>
          Close
        </button>
      </div>
    </div>
  );
}
