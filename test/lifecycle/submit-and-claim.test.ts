import { beforeEach, expect, test } from 'vitest';
import { OpenClaim, WaitingClaims } from '../../libs/server/runs/src/execution/waiting-claims';
import { RunInserter } from '../../libs/server/runs/src/submission/run-inserter';
import { ENVIRONMENT_ID, useRunsDatabase } from './runs-database';

const db = useRunsDatabase();
let submitted = 0;

beforeEach(async () => {
  await db.clear();
  await db.sql('DELETE FROM workflow_needs; UPDATE environments SET concurrency = 3');
  for (const id of ['wrk_1', 'wrk_2']) await db.saveWorker({ id });
});

/** Submits the runs in one batch while the claims are waiting, and gives the ids that each claim was answered with. */
async function submitWhileWaiting(runs, claims = [{}]) {
  const waitingClaims = new WaitingClaims();
  const inserter = new RunInserter(db.hotPath, waitingClaims, { wake: () => undefined });
  const lanes = { environmentId: ENVIRONMENT_ID, begunLane: 'art_1///', freshLane: '///' };
  const open = claims.map(
    (claim) => new OpenClaim({ workerId: 'wrk_1', received: 0, slots: 10, ...lanes, ...claim }, () => false),
  );
  for (const claim of open) waitingClaims.add(claim);
  const common = { environmentId: ENVIRONMENT_ID, workflow: 'work', createdBy: 'key_1', escalated: false };
  const audit = () => ({
    auditId: `aud_${submitted++}`,
    orgId: 'org_1',
    actor: 'test',
    address: '::1',
    requestId: 'req_1',
  });
  await Promise.all(runs.map((run) => inserter.insert({ ...common, ...audit(), ...run }, { awaitsEnd: false })));
  return Promise.all(open.map(async (claim) => (await waitingClaims.withdraw(claim)).map(({ runId }) => runId)));
}

test('a run that is handed over is stored as if it had been queued and claimed', async () => {
  const stored = async (runId) => {
    const [row] = await db.sql(
      `SELECT to_jsonb(r) - '{id,created_at}'::text[] AS run, to_jsonb(a) - '{run_id,started_at}'::text[] AS attempt,
         (SELECT count(*) FROM audit_entries WHERE target = r.id AND action = 'submit_run') AS entries
       FROM runs r JOIN attempts a ON a.run_id = r.id WHERE r.id = $1`,
      [runId],
    );
    await db.sql('DELETE FROM runs; DELETE FROM attempts');
    return row;
  };
  expect(await submitWhileWaiting([{ id: 'run_handed', input: '1' }])).toEqual([['run_handed']]);
  const handed = await stored('run_handed');
  await submitWhileWaiting([{ id: 'run_queued', input: '1' }], []);
  await db.claim({ id: 'wrk_1' }, 0);
  expect(handed).toEqual(await stored('run_queued'));
  expect(handed.entries).toBe('1');
});

test("the oldest runs fill each worker's room, and their attempts are numbered with no gap", async () => {
  await submitWhileWaiting([{ id: 'run_0', key: 'taken', fingerprint: 'f' }]);
  const runs = [1, 2, 3, 4, 5].map((number) => ({ id: `run_${number}` }));
  Object.assign(runs[0], { key: 'taken', fingerprint: 'f' });
  expect(await submitWhileWaiting(runs, [{ received: 1 }, { workerId: 'wrk_2', slots: 2 }])).toEqual([
    ['run_2'],
    ['run_3', 'run_4'],
  ]);
  expect(await db.sql(`SELECT id FROM runs WHERE status = 'queued'`)).toEqual([{ id: 'run_5' }]);
  expect(
    await db.sql('SELECT array_agg(ordinal::int ORDER BY ordinal) AS ordinals FROM attempts GROUP BY worker_id'),
  ).toEqual([{ ordinals: [1, 2] }, { ordinals: [1, 2] }]);
});

const heavy = `INSERT INTO workflow_needs VALUES ('${ENVIRONMENT_ID}', 'work', '', 200, NULL, now())`;

test.each([
  ['its worker is draining', () => db.saveWorker({ id: 'wrk_1', status: 'draining' })],
  ['its worker is short of memory', () => db.saveWorker({ id: 'wrk_1', isCrowded: true })],
  ['an older run is queued', () => db.submit({ id: 'run_0' })],
  ['the last answer has not reached its worker', () => submitWhileWaiting([{ id: 'run_0' }])],
  ['its workflow needs much memory', () => Promise.all([db.takeByMemory('wrk_1', 256, []), db.sql(heavy)])],
  ['it states its memory', undefined, { memoryMib: 100 }],
  ['it has to run alone', undefined, { maxSharing: 1 }],
  ['it starts later', undefined, { startAt: '2100-01-01' }],
])('a waiting claim is not given a run if %s', async (_, prepare, fields) => {
  await prepare?.();
  expect(await submitWhileWaiting([{ id: 'run_1', ...fields }])).toEqual([[]]);
  expect(await db.sql(`SELECT worker_id FROM runs WHERE id = 'run_1'`)).toEqual([{ worker_id: null }]);
});
