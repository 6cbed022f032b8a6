import { readFileSync } from 'node:fs';
import { setTimeout as pause } from 'node:timers/promises';
import { Random } from '../support/random';
import { times } from '../support/wait';
import { mostAtOnce, violationsOfLimits, violationsOfPatientRun, violationsOfTick } from './check-waiting';

/** The files that add this load's workflows to the scripted agent. */
export const WAITING_AGENT = { 'worker.js': readFileSync('test/chaos/worker.js', 'utf8') };

/** As the workflow `limited` states them. */
const LIMITS = { perKey: 2, total: 3 };
const KEYS = ['a', 'a', 'a', 'b', 'c'];
const SCRIPTS_PER_PATIENT_RUN = 10;
const CLIENTS = 10;
const TICK_AHEAD_MS = 2000;
const MAX_SCHEDULES = 1000;

/** Runs that sleep, take signals and start children under concurrency limits, and schedules, all during a storm. */
export class WaitingLoad {
  runIds = [];
  schedules = [];

  constructor(storm) {
    this.storm = storm;
  }

  play() {
    return Promise.all([this.submitPatientRuns(), this.setSchedules()]);
  }

  /** Some signals come before their wait, some while the run is leaving its worker, and some long after. */
  async submitPatientRuns() {
    const { storm } = this;
    const random = new Random(storm.seed + 4);
    const plans = times(Math.ceil(storm.runs / SCRIPTS_PER_PATIENT_RUN), () => ({
      sleepMs: random.between(0, 1500),
      signalAfterMs: times(random.between(1, 3), () => random.between(0, 1000)),
      children: times(random.between(2, 5), () => ({ key: random.pick(KEYS), ms: random.between(20, 100) })),
    }));
    await storm.spreadOverFaults(plans.length, CLIENTS, async (number) => {
      const { signalAfterMs, ...plan } = plans[number];
      const input = { world: storm.world.url, signals: signalAfterMs.length, ...plan };
      const { id } = await storm.insist(
        `${storm.agent.path}/runs`,
        { workflow: 'patient', input },
        `patient-${number}`,
      );
      this.runIds.push(id);
      for (const [value, afterMs] of signalAfterMs.entries()) {
        await pause(afterMs);
        await storm.insist(`/v1/runs/${id}/signals`, { name: 'answer', value }, `signal-${number}-${value}`);
      }
    });
  }

  /** An outage merges the ticks of one schedule. So each of these has a single tick today, which no fault may lose or repeat. */
  async setSchedules() {
    const { storm, schedules } = this;
    while (storm.faultCount < storm.faults && schedules.length < MAX_SCHEDULES) {
      const name = `once-${schedules.length}`;
      const at = new Date(1000 * Math.round((Date.now() + TICK_AHEAD_MS) / 1000));
      const cron = `${at.getUTCSeconds()} ${at.getUTCMinutes()} ${at.getUTCHours()} * * *`;
      const body = { cron, workflow: 'tick', overlap: 'allow', input: { world: storm.world.url, schedule: name } };
      const { nextAt } = await storm.request('PUT', `${storm.agent.path}/schedules/${name}`, body);
      schedules.push({ name, at: at.toISOString(), isPromised: nextAt === at.toISOString() });
      await pause(700);
    }
  }

  async judge() {
    const { site, agent, world } = this.storm;
    const all = await site.client.all('listRuns', { projectId: agent.projectId });
    const effects = new Map(all.map(({ id }) => [id, []]));
    for (const effect of world.effects) effects.get(effect.runId)?.push(effect);

    const runs = [];
    for (const id of this.runIds) runs.push(await agent.get(id).catch(({ problem }) => ({ id, problem })));
    const childrenOf = ({ id }) => all.filter(({ parentId }) => parentId === id);
    const ticksOf = ({ name }) => all.filter(({ schedule }) => schedule === name);
    const work = world.of('work');
    const violations = [
      ...runs.flatMap((run) => violationsOfPatientRun(run, effects.get(run.id), childrenOf(run))),
      ...this.schedules.flatMap((schedule) => violationsOfTick(schedule, ticksOf(schedule))),
      ...violationsOfLimits(work, LIMITS),
    ];
    const stored = all.filter(({ workflow }) => workflow === 'patient').length;
    if (stored !== runs.length) violations.push(`${stored} patient runs exist for ${runs.length} keys`);

    const figures = {
      sleeps: runs.length,
      signals: runs.reduce((sum, { output }) => sum + (output?.answers.length ?? 0), 0),
      children: runs.flatMap(childrenOf).length,
      ticks: this.schedules.flatMap(ticksOf).length,
      mostLimitedAtOnce: mostAtOnce(work),
    };
    return { runs, violations, figures };
  }
}
