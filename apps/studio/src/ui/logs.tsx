import type { Request } from '@berthage/client';
import type { LogLine } from '@berthage/contracts';
import Anser from 'anser';
import { type ReactNode, useState } from 'react';
import { client } from '../api/client';
import { useApi } from '../api/hooks';
import { GrowingLines } from './growing-lines';
import { Empty, Loaded } from './loaded';
import { ErrorNotice } from './notice';
import { download, Lines } from './payload';

const SHOWN_LINES = 500;

type LogList = 'listRunLogs' | 'listDeploymentLogs';

interface LogsProps<List extends LogList> {
  list: List;
  request: Request<List>;
  empty: string;
  /** What to show of the run or the step that wrote a line. */
  authorOf: (line: LogLine) => ReactNode;
}

/** The newest lines. */
export function Logs<List extends LogList>({ list, request, empty, authorOf }: LogsProps<List>): ReactNode {
  // One line more than is shown tells whether there are earlier ones.
  const query = useApi<LogList>(list, {
    ...(request as Request<LogList>),
    query: { tail: true, limit: SHOWN_LINES + 1 },
  });
  return (
    <Loaded query={query}>
      {({ items }) =>
        items.length === 0 ? (
          <Empty>{empty}</Empty>
        ) : (
          <>
            {items.length > SHOWN_LINES && <EarlierLines list={list} request={request as Request<LogList>} />}
            <GrowingLines label="Log lines">
              {items.slice(-SHOWN_LINES).map((line, place) => (
                <div key={place} className={line.stream}>
                  <span className="muted">
                    {new Date(line.at).toTimeString().slice(0, 8)} {line.workerId.slice(-6)} {authorOf(line)}
                    {authorOf(line) && ' '}
                  </span>
                  <Coloured text={line.text} />
                </div>
              ))}
            </GrowingLines>
          </>
        )
      }
    </Loaded>
  );
}

function EarlierLines({ list, request }: Pick<LogsProps<LogList>, 'list' | 'request'>): ReactNode {
  const [saving, setSaving] = useState<{ isBusy?: true; error?: Error }>({});
  const save = async (): Promise<void> => {
    setSaving({ isBusy: true });
    const lines = await client.all(list, request);
    download('logs.txt', lines.map(({ at, workerId, text }) => `${at} ${workerId} ${text}\n`).join(''));
    setSaving({});
  };
  return (
    <>
      <div className="row apart">
        <span className="muted">Only the newest {SHOWN_LINES} lines are shown.</span>
        <button
          type="button"
          disabled={saving.isBusy}
          onClick={() => void save().catch((error: unknown) => setSaving({ error: error as Error }))}
        >
          Download all
        </button>
      </div>
      <ErrorNotice error={saving.error ?? null} />
    </>
  );
}

/** What a worker or an install printed last. */
export function LastLines({ lines }: { lines: readonly string[] }): ReactNode {
  return (
    <Lines label="Last lines">
      <Coloured text={lines.join('\n')} />
    </Lines>
  );
}

/** A terminal's text colours become the theme's, which stay readable in light and dark. Its other codes are dropped. */
function Coloured({ text }: { text: string }): ReactNode {
  if (!text.includes('\x1b')) return text;
  return Anser.ansiToJson(text, { use_classes: true, remove_empty: true, hyperlinks: true }).map(
    ({ content, fg, decorations }, at) => (
      <span
        key={at}
        className={`${fg ? fg.replace('bright-', '') : ''} ${decorations.includes('bold') ? 'ansi-bold' : ''}`}
      >
        {content}
      </span>
    ),
  );
}
