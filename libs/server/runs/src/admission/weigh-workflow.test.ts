import { describe, expect, it } from 'vitest';
import { addObservations, KEEP_NEEDS_MS } from './need-history';
import { observeKill } from './observe-kill';
import { boundOf, weighWorkflow } from './weigh-workflow';

const NOW = 10 * KEEP_NEEDS_MS;
const MICRO = { sizeMib: 256, roomMib: 200, canGrow: false };

const measured = (count, mib, more = {}) =>
  Array.from({ length: count }, () => ({ sample: { mib, artifactId: 'art_1', at: NOW, ...more } }));
const killedBy = (cause, runs) =>
  observeKill({ artifactId: 'art_1', limitMib: 256, roomMib: 200, ordinaryMib: 256 }, { cause, runs }, NOW);
const held = (id, memoryMib, more = {}) => ({ id, workflow: 'work', memoryMib, isHog: false, ...more });
const hog = (id, ...neighbours) => killedBy('one_run', [held(id, 190, { isHog: true }), ...neighbours]).get('work');
const crowd = (count, mib, more) => Array.from({ length: count }, (_, at) => held(`run_${mib}_${at}`, mib, more));

function weigh(observations, worker = MICRO, now = NOW) {
  const history = observations.flat().reduce((before, one) => addObservations(before, [one], NOW), { samples: [] });
  const weight = weighWorkflow(history, worker, now);
  expect(boundOf(history)).toBeGreaterThanOrEqual(weight.startsAlone ? 200 : Math.min(weight.needMib, 200));
  return weight;
}
const need = (...observations) => weigh(observations).needMib;

describe('the need of a workflow', () => {
  it('is nothing while it is unknown or light', () => {
    expect([need(), need(measured(50, 2))]).toEqual([0, 0]);
  });

  it('is a high percentile with headroom, and not the maximum', () => {
    expect(need(measured(1, 60))).toBe(75);
    expect(need(measured(90, 4), measured(10, 60))).toBe(75);
    expect(need(measured(95, 4), measured(5, 60))).toBe(5);
    expect(need(measured(1, 180), measured(3, 4))).toBe(5);
  });

  it('is the median where the worker can grow, unless crowding has just killed one', () => {
    const samples = [measured(60, 20), measured(40, 160)];
    const growing = { ...MICRO, canGrow: true };
    expect([weigh(samples).needMib, weigh(samples, growing).needMib]).toEqual([200, 25]);
    expect(weigh([killedBy('crowding', crowd(4, 50)).get('work'), ...samples], growing).needMib).toBe(200);
  });

  it('ages with later runs, and with time', () => {
    expect(need(measured(100, 60), measured(95, 4))).toBe(5);
    expect(weigh([measured(10, 60), hog('a')], MICRO, NOW + KEEP_NEEDS_MS)).toEqual(weigh([]));
  });

  it('is inherited by new code, and starts afresh once that has proved it wrong', () => {
    const newCode = (count, mib) => measured(count, mib, { artifactId: 'art_2' });
    expect(need(measured(90, 60), newCode(2, 4))).toBe(75);
    expect(need(measured(90, 60), newCode(3, 4))).toBe(5);
    expect(need(measured(97, 4), newCode(3, 60))).toBe(75);
    expect(need(measured(90, 60), newCode(3, 40))).toBe(75);
    expect(need(measured(80, 60), newCode(20, 40))).toBe(50);
  });

  it('counts a run once, at the most that any of its attempts held', () => {
    expect(need(...[60, 1, 1, 1].map((mib) => measured(1, mib, { runId: 'a' })))).toBe(75);
  });
});

describe('after a kill', () => {
  it('crowding outweighs what was known, until as many runs have been measured', () => {
    const killed = [measured(100, 2), killedBy('crowding', crowd(10, 15)).get('work')];
    expect([need(...killed), need(...killed, measured(9, 32)), need(...killed, measured(10, 32))]).toEqual([
      60, 60, 40,
    ]);
  });

  it('crowding says nothing of a light workflow that was there too, and a leak nothing of any', () => {
    const runs = [...crowd(3, 60), ...crowd(7, 1, { workflow: 'light' })];
    expect([...killedBy('crowding', runs).keys()]).toEqual(['work']);
    expect(killedBy('leak', runs).size).toBe(0);
  });

  it('a few hogs do not slow the light runs of their workflow', () => {
    const runs = ['a', 'b', 'c'].flatMap((id) => [hog(id), measured(9, 4)]);
    expect(weigh(runs)).toEqual({ needMib: 5, startsAlone: false, mayKill: true });
    expect(weigh(runs, MICRO, NOW + 60_000).mayKill).toBe(false);
    expect(weigh([hog('a', ...crowd(8, 1)), hog('b'), hog('a'), hog('a')])).toMatchObject({
      needMib: 0,
      startsAlone: false,
    });
  });

  it('a workflow starts alone once two runs, and most of its latest, were too large', () => {
    expect(weigh([hog('a'), hog('a'), hog('a')])).toMatchObject({ needMib: 480, startsAlone: false });
    expect(weigh([hog('a'), hog('b')]).startsAlone).toBe(true);
    expect(weigh([hog('a'), hog('b'), measured(20, 400)]).startsAlone).toBe(true);
    expect(weigh([hog('a'), hog('b'), measured(2, 4)]).startsAlone).toBe(false);
  });

  it('on a larger size, those runs share ordinary workers, as few at a time as the kill suggests', () => {
    const larger = { sizeMib: 1024, roomMib: 960, canGrow: false };
    expect(weigh([hog('a'), hog('b')], larger)).toEqual({ needMib: 480, startsAlone: false, mayKill: false });
  });
});
