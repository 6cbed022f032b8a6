import { createContext, type ReactNode, use, useCallback, useEffect, useId, useRef, useState } from 'react';
import { Router, useLocation, useRouter } from 'wouter';
import { isChangeUnderWay } from '../api/use-change';
import { OpenProject } from '../project/context';
import { Form, type FormProps } from './form';

type Content = (close: () => void) => ReactNode;
interface Shown {
  title: string;
  content: Content;
}

const Show = createContext<(shown: Shown) => void>(() => undefined);

/**
 * Holds the one open dialog. It is apart from the button that opened it and from that button's page, since either can be gone
 * while the dialog still has something to say. Nothing closes it while a change is under way, which would hide the result.
 */
export function Dialogs({ children }: { children: ReactNode }): ReactNode {
  const [shown, setShown] = useState<Shown>();
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  const open = useCallback((element: HTMLDialogElement | null) => {
    dialog.current = element;
    if (element?.open === false) element.showModal();
  }, []);
  const close = useCallback(() => {
    if (!isChangeUnderWay()) dialog.current?.close();
  }, []);
  // The browser's Back button works while a dialog is open.
  const [path] = useLocation();
  useEffect(close, [path, close]);
  return (
    <Show value={setShown}>
      {children}
      {shown && (
        <dialog
          ref={open}
          aria-labelledby={titleId}
          onCancel={(event) => isChangeUnderWay() && event.preventDefault()}
          // A browser lets a page refuse only the first of two presses of Escape.
          onClose={({ currentTarget }) => (isChangeUnderWay() ? currentTarget.showModal() : setShown(undefined))}
          // The second click of a double click lands on whatever the first has put there, such as Close beneath a new token.
          onClickCapture={(event) => {
            if (event.detail < 2 || !(event.target instanceof HTMLButtonElement)) return;
            event.preventDefault();
            event.stopPropagation();
          }}
        >
          <h2 id={titleId}>{shown.title}</h2>
          <Inside content={shown.content} close={close} />
          <button type="button" className="quiet dismiss" aria-label="Dismiss" onClick={close}>
            ×
          </button>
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

/** The dialog keeps the props that it had at the click, so it goes on showing what the user saw while the page is refreshed. */
export function DialogButton({ label, title, look, children }: ButtonProps & { children: Content }): ReactNode {
  const show = use(Show);
  const project = use(OpenProject);
  const { base } = useRouter();
  const content: Content = (close) => (
    <Router base={base}>
      <OpenProject value={project}>{children(close)}</OpenProject>
    </Router>
  );
  return (
    <button type="button" className={look} aria-haspopup="dialog" onClick={() => show({ title, content })}>
      {label}
    </button>
  );
}

export type Asking<Result> = Omit<FormProps<Result>, 'onCancel'> & {
  /** Shown in place of the form once it has been sent. With nothing to show, the dialog closes. */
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
  const [outcome, setOutcome] = useState<ReactNode>();
  if (outcome) return <Outcome close={close}>{outcome}</Outcome>;
  const finish = (result: Result): void => {
    const shown = after?.(result);
    if (shown) setOutcome(shown);
    else close();
    onDone?.(result);
  };
  return <Form {...form} onDone={finish} onCancel={close} />;
}

const takeFocus = (element: HTMLElement | null): void => element?.focus();

/** The focus goes to the text and not to Close, so that a second press of Enter does not take away what is shown only once. */
export function Outcome({ close, children }: { close: () => void; children: ReactNode }): ReactNode {
  return (
    <div className="stack outcome" tabIndex={-1} ref={takeFocus}>
      {children}
      <div className="row buttons">
        <button type="button" onClick={close}>
          Close
        </button>
      </div>
    </div>
  );
}
