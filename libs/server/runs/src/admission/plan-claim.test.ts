import { describe, expect, it } from 'vitest';
import { PASS_OVER_MS, planClaim } from './plan-claim';

const NOW = 1_000_000;
const run = (id, needMib, more = {}) => ({
  id,
  needMib,
  waitingSince: NOW - 60_000,
  isSentBack: false,
  startsAlone: false,
  mayKill: false,
  ...more,
});
const plan = (open, queued, more = {}) =>
  planClaim({
    now: NOW,
    slots: 3,
    roomMib: 200,
    open,
    queued,
    passingOverSince: null,
    isFirstToPassOver: true,
    ...more,
  });

describe('planClaim', () => {
  it('takes as many as fit, up to its slots', () => {
    const queued = (needMib) => ['a', 'b', 'c', 'd'].map((id) => run(id, needMib));
    expect(plan([], queued(100))).toEqual({ take: ['a', 'b'], setApart: [], isPassingOver: true });
    expect(plan([], queued(0))).toEqual({ take: ['a', 'b', 'c'], setApart: [], isPassingOver: false });
    expect(plan([run('open', 101)], queued(100)).take).toEqual([]);
  });

  it('takes the oldest run when it is empty, whatever that needs, and nothing beside it', () => {
    expect(plan([], [run('giant', 900), run('light', 1)]).take).toEqual(['giant']);
  });

  describe('with a heavy run that does not fit', () => {
    const taken = (more, waitingSince = 0) =>
      plan([run('open', 120)], [run('before', 5), run('heavy', 100, { waitingSince }), run('after', 5)], more).take;
    const passingOverSince = NOW - PASS_OVER_MS;

    it('lets light runs pass for 10 s, however long the heavy one waited for a slot before', () => {
      expect(taken({})).toEqual(['before', 'after']);
      expect(taken({ passingOverSince: passingOverSince + 1 })).toEqual(['before', 'after']);
      expect(taken({ passingOverSince }, passingOverSince + 1)).toEqual(['before', 'after']);
    });

    it('then stops one worker, and no other', () => {
      expect(taken({ passingOverSince })).toEqual(['before']);
      expect(taken({ passingOverSince, isFirstToPassOver: false })).toEqual(['before', 'after']);
    });
  });

  it('keeps fresh runs of a workflow that has just killed a worker from the runs that were sent back', () => {
    const sentBack = run('back', 0, { isSentBack: true, mayKill: true });
    const fresh = [run('risky', 0, { mayKill: true }), run('other', 0)];
    expect(plan([], [sentBack, ...fresh])).toMatchObject({ take: ['back', 'other'], isPassingOver: true });
    expect(plan([sentBack], fresh).take).toEqual(['other']);
    expect(plan([fresh[0]], [sentBack, ...fresh]).take).toEqual(['other']);
    expect(plan([], fresh).take).toEqual(['risky', 'other']);
  });

  it('sets apart the runs that start alone, also beyond its slots', () => {
    const queued = [
      run('hog', 400, { startsAlone: true }),
      run('a', 0),
      run('b', 0),
      run('hog2', 400, { startsAlone: true }),
    ];
    expect(plan([], queued, { slots: 1 })).toEqual({ take: ['a'], setApart: ['hog', 'hog2'], isPassingOver: false });
  });
});
