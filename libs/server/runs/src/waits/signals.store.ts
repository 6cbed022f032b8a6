import { type Queries, type Rows, Statement } from '@berthage/platform';

type NewSignal = Pick<Rows.Signal, 'runId' | 'name' | 'value' | 'forKey'>;

const INSERT_SIGNAL = new Statement<NewSignal, Pick<Rows.Signal, 'number' | 'createdAt'>>(
  'insert-signal',
  `
  INSERT INTO signals (run_id, number, name, value, for_key)
  SELECT @runId::text, coalesce(max(number), 0) + 1, @name::text, @value::text, @forKey::text FROM signals WHERE run_id = @runId
  RETURNING number, created_at AS "createdAt"`,
);

/** The run must be locked. */
export function insertSignal(tx: Queries, signal: NewSignal): Promise<Pick<Rows.Signal, 'number' | 'createdAt'>> {
  return INSERT_SIGNAL.one(tx, signal);
}

export interface Mailbox {
  /** The wait that took the signal which was asked about. */
  takenBy: number | null;
  unread: number;
  unreadBytes: number;
}

const LOAD_MAILBOX = new Statement<{ runId: string; number: number }, Mailbox>(
  'load-mailbox',
  `
  SELECT (SELECT taken_by FROM signals WHERE run_id = @runId AND number = @number) AS "takenBy",
    count(*)::int AS unread, coalesce(sum(octet_length(value)), 0)::float8 AS "unreadBytes"
  FROM signals WHERE run_id = @runId AND taken_by IS NULL`,
);

export function loadMailbox(db: Queries, runId: string, number: number): Promise<Mailbox> {
  return LOAD_MAILBOX.one(db, { runId, number });
}

const INHERIT_SIGNALS = new Statement<{ fromRunId: string; toRunId: string }>(
  'inherit-signals',
  `
  INSERT INTO signals (run_id, number, name, value, for_key, created_at, taken_by)
  SELECT @toRunId::text, number, name, value, for_key, created_at, (SELECT index FROM steps WHERE run_id = @toRunId AND index = s.taken_by)
  FROM signals s WHERE run_id = @fromRunId`,
);

/** Call once the retry has its steps. A signal stays taken if its wait is among them, and is otherwise unread again. */
export async function inheritSignals(tx: Queries, fromRunId: string, toRunId: string): Promise<void> {
  await INHERIT_SIGNALS.execute(tx, { fromRunId, toRunId });
}
