import assert from 'node:assert/strict';
import { applySettlements, loadWork, lockInterruptedRuns, skipEscalation } from '@berthage/runs';
import { laneOf } from '@berthage/workers';
import { abortRun } from '../../libs/server/runs/src/lifecycle/abort.store';
import { resolveHeldStep } from '../../libs/server/runs/src/lifecycle/hold.store';
import { playHistory } from '../simulation/history';
import { Random } from '../support/random';
import { ENVIRONMENT_ID } from './runs-database';

/** In the shape of the simulation's `storedState`. */
const STORED_STATE = `
  SELECT id, status, error_code AS "errorCode", attempt, worker_id AS "workerId", artifact_id AS "artifactId", size,
    max_sharing AS "maxSharing", own_sharing AS "ownSharing", suspect, escalated, solo_tools AS "soloTools", oom_kills AS "oomKills",
    other_deaths AS "otherDeaths", pressure_kills AS "deathsWithoutProgress", incident_id AS "incidentId",
    memory_mib AS "memoryMib",
    sent_back AS "sentBack", max_open_steps AS "maxOpenSteps",
    CASE WHEN status IN ('queued', 'held') THEN date_part('epoch', waiting_since) * 1000 END AS "waitingSince",
    (SELECT coalesce(json_agg(step ORDER BY index), '[]') FROM (
      SELECT index, status, position, attempt, interruptions, cut_off_error AS "cutOffError" FROM steps WHERE run_id = r.id) step) AS steps
  FROM runs r WHERE id = ANY($1) ORDER BY id`;

const sortedBy = (items, keyOf) => items.toSorted((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1));
const assertSame = (real, simulated) => assert.deepEqual(asJson(real), asJson(simulated));
const asJson = (value) => JSON.parse(JSON.stringify(value));

/**
 * Makes the calls of one simulated history on the real statements, and demands the same answer and the same rows after each.
 * In between it sends what a bad network or a worker that was given up on would, which must change nothing.
 */
class Replay {
  now = -1;
  concurrency = 0;
  savedWorkers = new Map();
  received = new Map();
  writesOf = new Map();
  hasChanged = false;

  constructor(db, seed, reached) {
    Object.assign(this, { db, reached, random: new Random(-seed) });
  }

  async play(entry) {
    if (entry.kind === 'observe') return this.observe(entry.state);
    if (entry.now !== this.now) await this.db.sql('UPDATE clock SET ms = $1', [(this.now = entry.now)]);
    if (entry.worker) await this.saveWorker(entry.worker);
    await this[entry.kind](entry);
    if (entry.runs.length === 0) return;

    this.hasChanged = true;
    if (entry.kind !== 'submit' && this.random.chance(0.3)) await this.meddle(this.random.pick(entry.runs));
    const stored = await this.db.sql(STORED_STATE, [entry.runs.map(({ id }) => id)]);
    assertSame(
      stored,
      sortedBy(entry.runs, ({ id }) => id),
    );
  }

  async saveWorker(worker) {
    const json = JSON.stringify(worker);
    if (this.savedWorkers.get(worker.id) !== json) await this.db.saveWorker(worker);
    this.savedWorkers.set(worker.id, json);
  }

  submit({ runs: [{ id, artifactId, size, maxSharing, escalated, memoryMib }], isExperiment }) {
    return this.db.submit({
      id,
      artifactId,
      size,
      maxSharing,
      escalated,
      memoryMib,
      experimentOn: isExperiment ? 'dep_1' : null,
    });
  }

  async claim({ worker, concurrency, sizeMib, passingOver, runs }) {
    if (concurrency !== this.concurrency)
      await this.db.sql('UPDATE environments SET concurrency = $1', [(this.concurrency = concurrency)]);
    const received = this.received.get(worker.id) ?? 0;
    if (sizeMib !== null) await this.db.takeByMemory(worker.id, sizeMib, passingOver);
    const claim = await this.db.claim(worker, received);
    if (sizeMib !== null && worker.status === 'ready') {
      const [{ since }] = await this.db.sql('SELECT passing_over_since AS since FROM workers WHERE id = $1', [
        worker.id,
      ]);
      assert.equal(since !== null, passingOver.includes(worker.id), 'They disagree on whether a run was passed over');
    }
    assertSame(
      claim.attempts.map(({ token }) => token),
      runs.map(({ id, attempt }) => `${id}.${attempt}`).sort(),
    );
    if (runs.length > 0 && this.random.chance(0.2)) {
      this.reached.add('a claim whose answer was lost');
      const again = await this.db.claim(worker, received);
      assertSame({ ...again, attempts: sortedBy(again.attempts, ({ runId }) => runId) }, claim);
    }
    this.received.set(worker.id, claim.received);
  }

  async record({ worker, write, plan, runs: [run] }) {
    const sent = { worker, attempt: run.attempt, write: { ...write, token: `${run.id}.${run.attempt}` } };
    assertSame((await this.db.commit(worker, sent.write))?.plan ?? 'stale', plan);
    // A declined start is followed at once by the hand-over, after which a copy of it is stale.
    if (plan.declined.length === 0) this.writesOf.set(run.id, [...(this.writesOf.get(run.id) ?? []), sent]);
  }

  wake({ runs: [{ id }] }) {
    return this.db.database.transaction((tx) => this.db.outcomes.decide(tx, [id]));
  }

  abort({ runs: [{ id }], error }) {
    return abortRun(this.db.queries, id, error);
  }

  resolve({ runs: [{ id }], index, outcome }) {
    return resolveHeldStep(this.db.queries, id, index, outcome, null);
  }

  skipEscalation({ placement }) {
    return skipEscalation(this.db.queries, ENVIRONMENT_ID, placement);
  }

  async recover({ workerId, interrupted, death, settlements }) {
    assertSame(await lockInterruptedRuns(this.db.queries, workerId), interrupted);
    await applySettlements(this.db.queries, death, settlements);
  }

  /** The planner must be told the same by the database as by the simulation. */
  async observe({ settings, backlog, workers }) {
    if (!this.hasChanged) return;
    this.hasChanged = false;
    const { demand, loads } = await loadWork(this.db.queries, {
      environmentId: ENVIRONMENT_ID,
      cap: (settings.maxReplicas + 1) * settings.concurrency,
      workerIds: workers.map(({ id }) => id),
    });
    const lanes = (all) => sortedBy(all, laneOf).map((lane) => [laneOf(lane), lane.queued, Number(lane.waitingSince)]);
    assertSame(lanes(demand), lanes(backlog));

    const load = ({ runs, unsafeCalls, holdsEndedRunSince: since, lastBusyAt }) => [
      runs,
      unsafeCalls,
      since && Number(since),
      lastBusyAt === null,
    ];
    assertSame(loads.map(load), workers.map(load));
  }

  async meddle(run) {
    const earlier = this.writesOf.get(run.id);
    if (!earlier) return;
    const { worker, attempt, write } = this.random.pick(earlier);
    const isCurrent = attempt === run.attempt && run.workerId !== null;
    const refused = async (kind, sender, number) => {
      // The two outcomes take different paths: only a release is planned from a read.
      const end = { outcome: this.random.pick(['completed', 'released']) };
      this.reached.add(`${kind}, ${end.outcome}`);
      const answer = await this.db.writer.commit(sender, { token: `${run.id}.${number}`, steps: [], end }, 0);
      assert.equal(answer, undefined, `The fence let through ${kind}`);
    };

    if (isCurrent) {
      // Only the newest write can still be repeated in earnest, but any step that has its result is safe from older ones.
      const isNewest = write === earlier.at(-1).write;
      if (isNewest || run.steps.some(({ index, position }) => index === write.steps[0].index && position !== null)) {
        this.reached.add(isNewest ? 'a repeated write' : 'a late copy');
        assert.notEqual(await this.db.writer.commit(worker, write, 0), undefined);
      }
    } else {
      assert.equal(await this.db.writer.commit(worker, write, 0), undefined, 'The fence let through a late copy');
      await refused('a write of an attempt that has ended', worker, attempt);
    }
    if (run.workerId === null) return;
    const holder = JSON.parse(this.savedWorkers.get(run.workerId));
    await refused('a write from another worker', { ...holder, id: 'wrk_other' }, run.attempt);
    await refused('a write with an old token', holder, run.attempt - 1);
  }
}

export function transcriptOf(seed) {
  const transcript = [];
  playHistory(seed, { transcript });
  return transcript;
}

/** Adds to `reached` the kinds of meddling that it came to. */
export async function replayHistory(db, seed, reached) {
  await db.clear();
  await db.saveWorker({ id: 'wrk_other' });
  const replay = new Replay(db, seed, reached);
  for (const entry of transcriptOf(seed)) {
    await replay.play(entry).catch((error) => {
      const { runs, state, ...call } = entry;
      error.message = `Seed ${seed}, at ${JSON.stringify(call)}\n${error.message}`;
      throw error;
    });
  }
}
