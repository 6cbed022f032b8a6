import { formatBytes, RawJson } from '@berthage/contracts';
import { type ReactNode, useMemo } from 'react';
import { piecesOf, prettyJson } from './pretty-json';

/** Laying out more than this would freeze the page. */
const MAX_SHOWN = 50_000;
/** Each coloured piece is an element. */
const MAX_COLOURED = 4000;

function coloured(json: string): ReactNode {
  const pieces = piecesOf(json);
  if (pieces.length > MAX_COLOURED) return json;
  return pieces.map(({ kind, text }, at) => (
    <span key={at} className={kind && `json-${kind}`}>
      {text}
    </span>
  ));
}

export function Lines({ label, children }: { label: string; children: ReactNode }): ReactNode {
  return (
    <pre className="lines" role="group" aria-label={label} tabIndex={0}>
      {children}
    </pre>
  );
}

export function Payload({ label, json = 'null' }: { label: string; json: string | undefined }): ReactNode {
  const isCut = json.length > MAX_SHOWN;
  const text = useMemo(() => (isCut ? `${json.slice(0, MAX_SHOWN)}…` : coloured(prettyJson(json))), [json, isCut]);
  return (
    <>
      <Lines label={label}>{text}</Lines>
      {isCut && (
        <button type="button" onClick={() => download(`${label.toLowerCase()}.json`, json)}>
          Download all {formatBytes(new Blob([json]).size)}
        </button>
      )}
    </>
  );
}

export function download(name: string, text: string): void {
  const href = URL.createObjectURL(new Blob([text]));
  Object.assign(document.createElement('a'), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/** JSON that a user typed, to be sent as it is. */
export function typedJson(text: string | undefined, what: string): RawJson | undefined {
  if (text === undefined) return undefined;
  try {
    JSON.parse(text);
  } catch (error) {
    throw new Error(`${what} is not JSON: ${(error as Error).message}`, { cause: error });
  }
  return new RawJson(text);
}
