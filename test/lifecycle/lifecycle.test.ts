import { readdirSync, readFileSync } from 'node:fs';
import { RunStatus } from '@berthage/contracts';
import { beforeEach, describe, expect, it, onTestFinished } from 'vitest';
import { abortRun } from '../../libs/server/runs/src/lifecycle/abort.store';
import { inheritHold, resolveHeldStep } from '../../libs/server/runs/src/lifecycle/hold.store';
import { admitRuns, lineUpAgain } from '../../libs/server/runs/src/lifecycle/limit.store';
import { RUN_MOVES } from '../../libs/server/runs/src/lifecycle/run-lifecycle';
import { scheduleRuns } from '../../libs/server/runs/src/lifecycle/wake.store';
import { until } from '../support/wait';
import { replayHistory, transcriptOf } from './replay';
import { useRunsDatabase } from './runs-database';

const STATUSES = [...RunStatus.options, 'limited'];
const MOST_CALLS_IN_A_SHORT_HISTORY = 500;
const LIFECYCLE = 'libs/server/runs/src/lifecycle';

const db = useRunsDatabase();
beforeEach(() => db.clear());

const listedMoves = Object.values(RUN_MOVES).flatMap(({ from, to, owner }) =>
  from.flatMap((was) => to.map((became) => ({ was, became, owner }))),
);

/** Gives a run a status, and the other columns that go with it. */
const FIELDS_OF_STATUS = `$1::run_status, CASE WHEN $1 = 'running' THEN 'wrk_1' END, CASE WHEN $1 = 'failed' THEN '{}' END,
  CASE WHEN $1 IN ('completed', 'failed', 'cancelled') THEN now() END`;

async function runThatIs(status, { attempt = 0, retryOf = 'run_0' } = {}) {
  await db.clear();
  await db.sql(
    `INSERT INTO runs (status, worker_id, error, ended_at, attempt, retry_of, id, project_id, environment_id, workflow, timeout_ms, deadline_at, created_by)
     VALUES (${FIELDS_OF_STATUS}, $2, $3, 'run_1', 'prj_1', 'env_1', 'work', 1, now(), 'key_1')`,
    [status, attempt, retryOf],
  );
}

function moveTo(status) {
  return db.sql(
    `UPDATE runs SET (status, worker_id, error, ended_at) = (${FIELDS_OF_STATUS}), attempt = attempt + ($1 = 'running')::int`,
    [status],
  );
}

/** The moves that a history makes, each with the store that owns it. */
function movesIn(transcript) {
  const [statusOf, moves] = [new Map(), []];
  for (const { kind, runs } of transcript) {
    for (const { id, status } of runs) {
      moves.push(`${kind === 'resolve' ? 'hold' : kind}.store.ts ${statusOf.get(id)} ${status}`);
      statusOf.set(id, status);
    }
  }
  return moves;
}

/** A few short histories that between them make every move of the simulation. test:long plays many more, of any length. */
function seedsForEveryMove() {
  const unmade = new Set(
    listedMoves
      .map(({ was, became, owner }) => `${owner} ${was} ${became}`)
      .filter((move) => !move.includes('limited')),
  );
  unmade.delete('hold.store.ts queued held');
  const seeds = [];
  for (let seed = 1; unmade.size > 0 && seed < 2000; seed++) {
    const transcript = transcriptOf(seed);
    if (transcript.length > MOST_CALLS_IN_A_SHORT_HISTORY) continue;
    if (movesIn(transcript).filter((move) => unmade.delete(move)).length > 0) seeds.push(seed);
  }
  return seeds;
}

async function submitHeldRetry(id) {
  await db.submit({ id, retryOf: 'run_1' });
  await db.sql(
    `INSERT INTO steps (run_id, index, called_after, kind, name, has_check, key, status, attempt)
     VALUES ($1, 0, 0, 'tool', 'pay', false, 'key', 'held', 0)`,
    [id],
  );
  await inheritHold(db.queries, id);
}

/** The simulation has no concurrency limits. */
async function makeTheMovesOfLimits() {
  await db.clear();
  await db.submit({ id: 'run_first' });
  await db.sql("INSERT INTO concurrency_limits VALUES ('env_1', 'work', NULL, 1)");
  onTestFinished(() => db.sql('DELETE FROM concurrency_limits'));
  const workflow = { environmentId: 'env_1', workflow: 'work' };
  await lineUpAgain(db.queries, workflow);
  await admitRuns(db.queries, workflow);

  await submitHeldRetry('run_held');
  await resolveHeldStep(db.queries, 'run_held', 0, 'not_applied', null);
  await abortRun(db.queries, 'run_held', null);
  await db.submit({ id: 'run_later', startAt: '2999-01-01T00:00:00Z' });
  await scheduleRuns(db.queries, [{ id: 'run_later', isReady: true, resumeAtMs: null, outcomeCount: 0 }]);
  await abortRun(db.queries, 'run_later', { code: 'TIMED_OUT' });
}

const REFUSED = { constraint: 'runs_move' };

describe('the database', () => {
  it('allows exactly the moves that are listed', async () => {
    const allowed = [];
    for (const was of STATUSES) {
      for (const became of STATUSES.filter((status) => status !== was)) {
        await runThatIs(was);
        await moveTo(became).then(
          () => allowed.push(`${was} to ${became}`),
          (error) => expect(error).toMatchObject(REFUSED),
        );
      }
    }
    expect(new Set(allowed)).toEqual(new Set(listedMoves.map(({ was, became }) => `${was} to ${became}`)));
  });

  it.each([
    ['a first run', { retryOf: null }],
    ['a retry that has started', { attempt: 1 }],
  ])('does not let %s go from queued to held', async (_, fields) => {
    await runThatIs('queued', fields);
    await expect(moveTo('held')).rejects.toMatchObject(REFUSED);
  });

  it.each([
    ['queued', "status = 'running', worker_id = 'wrk_1'"],
    ['queued', "status = 'running', worker_id = 'wrk_1', attempt = attempt + 2"],
    ['queued', 'attempt = attempt - 1'],
    ['running', "worker_id = 'wrk_2'"],
    ['running', 'attempt = attempt + 1'],
    ['cancelled', "worker_id = 'wrk_2'"],
  ])('lets only a claim begin an attempt, and refuses for a %s run: %s', async (status, change) => {
    await runThatIs(status, { attempt: 1 });
    await expect(db.sql(`UPDATE runs SET ${change}`)).rejects.toMatchObject(REFUSED);
  });
});

describe('the real statements', () => {
  it('agree with the simulation, refuse stale writes, and make each move through its owner', async () => {
    await db.sql('DELETE FROM moves');
    const reached = new Set();
    for (const seed of seedsForEveryMove()) await replayHistory(db, seed, reached);
    // The simulation has no retries.
    await submitHeldRetry('run_retry');
    await makeTheMovesOfLimits();

    const stores = readdirSync(LIFECYCLE).filter((name) => name.endsWith('.store.ts'));
    const ownerOf = (statement) =>
      stores.find((name) => readFileSync(`${LIFECYCLE}/${name}`, 'utf8').includes(`'${statement}',`));
    const made = (await db.sql('SELECT * FROM moves')).map(({ statement, ...move }) => ({
      ...move,
      owner: ownerOf(statement),
    }));
    const described = (moves) => new Set(moves.map(({ was, became, owner }) => `${owner}: ${was} to ${became}`));
    expect(described(made)).toEqual(described(listedMoves));

    const stale = ['of an attempt that has ended', 'from another worker', 'with an old token'];
    expect(reached).toEqual(
      new Set([
        ...['a claim whose answer was lost', 'a repeated write', 'a late copy'],
        ...stale.flatMap((kind) => [`a write ${kind}, completed`, `a write ${kind}, released`]),
      ]),
    );
  });

  it('are the only code that sets a status', () => {
    const setsStatus =
      /UPDATE runs\b(?:(?!\bWHERE\b)[^`])*?(?:SET|,)\s+(?:\(?(?:\w+, )*status\b|\$\{MAKE_READY)|\.run\.(?:update|upsert|create)\w*\(\{(?:(?!\}\);)[^])*?data: \{[^}]*\bstatus\b/;
    const files = readdirSync('libs/server', { recursive: true })
      .filter((path) => path.endsWith('.store.ts'))
      .map((path) => `libs/server/${path}`)
      .filter((path) => setsStatus.test(readFileSync(path, 'utf8')));
    expect(new Set(files)).toEqual(new Set(listedMoves.map(({ owner }) => `${LIFECYCLE}/${owner}`)));
  });
});

describe('a write that waits for a change to its run', () => {
  const worker = { id: 'wrk_1', placement: null };
  const step = { index: 0, kind: 'tool', name: 'pay', inputHash: null, key: 'key', hasCheck: false, calledAfter: 0 };
  const unsafeStart = { steps: [{ ...step, policy: 'hold', status: 'running' }] };
  const CANCEL = "UPDATE runs SET status = 'cancelled', ended_at = now()";
  const RECOVER = "UPDATE runs SET status = 'queued', worker_id = NULL";

  it.each([
    ['a completion, after a cancel', CANCEL, { end: { outcome: 'completed' } }, { endReason: 'planned' }, 'cancelled'],
    ['a release, after a cancel', CANCEL, { end: { outcome: 'released' } }, { endReason: 'planned' }, 'cancelled'],
    ['an unsafe start, after a cancel', CANCEL, unsafeStart, { declined: [0], notice: 'CANCEL' }, 'cancelled'],
    ['a completion, after a recovery', RECOVER, { end: { outcome: 'completed' } }, undefined, 'queued'],
    ['a release, after a recovery', RECOVER, { end: { outcome: 'released' } }, undefined, 'queued'],
  ])('is planned again: %s', async (_, change, write, plan, status) => {
    await db.saveWorker(worker);
    await db.submit({ id: 'run_1' });
    await db.claim(worker, 0);
    const other = await db.pool.connect();
    onTestFinished(() => other.release(true));
    await other.query(`BEGIN; ${change}`);

    const committing = db.writer.commit(worker, { token: 'run_1.1', steps: [], ...write }, 0);
    await until(
      () => db.sql("SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"),
      (waiting) => waiting.length > 0,
    );
    await other.query('COMMIT');

    expect((await committing)?.plan).toEqual(plan && { steps: [], declined: [], ...plan });
    expect(await db.sql('SELECT status, step_count FROM runs')).toEqual([{ status, step_count: 0 }]);
  });
});
