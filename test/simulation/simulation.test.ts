import { describe, expect, it } from 'vitest';
import { converge, newWorld, playHistory } from './history';
import { importBundled } from '../support/bundled';
import { Random } from '../support/random';
import { submit } from './run-store';
import { newStep } from './world';

const { SIMULATION_SEED, SIMULATION_HISTORIES = '2000' } = process.env;
const TRACE_LINES = 300;

/** A history that fails is played again with its trace on, which would slow the others down. */
function play(seed: number, playOnce = playHistory) {
  try {
    return playOnce(seed);
  } catch (cause) {
    const trace: string[] = [];
    expect(() => playHistory(seed, { trace }), `Seed ${seed} failed only once`).toThrow();
    const replay = `SIMULATION_SEED=${seed} npx vitest run --project unit test/simulation`;
    const story = SIMULATION_SEED ? `\n${trace.slice(0, TRACE_LINES).join('\n')}` : '';
    throw new Error(`Seed ${seed}: ${(cause as Error).message}\nTo see its trace: ${replay}${story}`, { cause });
  }
}

describe('the planner and recovery together', () => {
  it.runIf(SIMULATION_SEED)('keep their bounds and converge in the history of SIMULATION_SEED', () => {
    expect(play(Number(SIMULATION_SEED)).counts['heal']).toBe(1);
  });

  it.skipIf(SIMULATION_SEED)('keep their bounds through random histories, and converge once healed', async () => {
    const bundled = await importBundled('test/simulation/history.ts');
    const reached = new Set<string>();
    for (let seed = 1; seed <= Number(SIMULATION_HISTORIES); seed++) {
      for (const kind of Object.keys(play(seed, bundled.playHistory).counts)) reached.add(kind);
    }
    // Histories that never came this far would prove little.
    const hardParts = [
      'start side',
      'give_up',
      'fail',
      'escalate',
      'skip_escalation',
      'isolate',
      'decline',
      'resolve',
      'refuse',
      ...['growth refuse', 'growth shrink', 'growth replace', 'growth in a rollout', 'growths at once'],
      ...['controller dies after reserve', 'growth apply', 'growth confirm'],
      'pass over',
    ];
    expect([...reached]).toEqual(
      expect.arrayContaining([...hardParts, 'run WORKER_OOM_KILLED', 'run WORKER_TERMINATED']),
    );
  });

  it.each([0, 37, 99])('fail one hog among 100 runs in at most 12 kills, when it is number %i', (hogAt) => {
    const world = newWorld(new Random(hogAt), 'small-2x', { minReplicas: 1, maxReplicas: 1, concurrency: 100 });
    const runs = Array.from({ length: 100 }, (_, at) =>
      submit(world, [newStep({ ticks: 3, memoryMib: at === hogAt ? 2000 : 1 })]),
    );
    converge(world);

    const [hog] = runs.splice(hogAt, 1);
    expect(world.exits.findLast(({ exit }) => exit.verdict === 'oom')?.runsAtExit).toBe(100);
    expect(world.counts['exit oom']).toBeLessThanOrEqual(12);
    expect(hog).toMatchObject({ status: 'failed', errorCode: 'WORKER_OOM_KILLED', oomKills: 3 });
    for (const run of runs) expect(run).toMatchObject({ status: 'completed', oomKills: 0, otherDeaths: 0 });
  });
});
