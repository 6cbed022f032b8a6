import { type ReactNode, useRef, useState } from 'react';

const CONFIRM_MS = 1500;

/** A line to copy: a command, a link or a token. */
export function Command({ text, note }: { text: string; note?: string }): ReactNode {
  const code = useRef<HTMLElement>(null);
  const [label, setLabel] = useState('Copy');
  const copy = async (): Promise<void> => {
    // Over plain HTTP a browser has no clipboard to offer, so the text is selected for the user's own keys.
    if (isSecureContext) await navigator.clipboard.writeText(text);
    else if (code.current) getSelection()?.selectAllChildren(code.current);
    setLabel(isSecureContext ? 'Copied' : 'Selected');
    setTimeout(() => setLabel('Copy'), CONFIRM_MS);
  };
  return (
    <div className="command">
      <div>
        <code ref={code}>{text}</code>
        {note && <small>{note}</small>}
      </div>
      <button type="button" className="quiet" aria-live="polite" onClick={() => void copy()}>
        {label}
      </button>
    </div>
  );
}

export function ShownOnce({ what, text }: { what: string; text: string }): ReactNode {
  return (
    <>
      <p>Copy the {what} now. It is not shown again.</p>
      <Command text={text} />
    </>
  );
}
