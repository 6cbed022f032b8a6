import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { anyEvents, anyProject, happen, SEEDED } from '../history.fixture';
import { planChange } from '../planning/plan-change';
import {
  after,
  begin,
  deploy,
  editSize,
  environment,
  project,
  refusalOf,
  scale,
  setSize,
  sizeNamed,
} from '../project.fixture';
import { environmentIn, withEnvironment } from '../project-state';
import { NOTHING, projectNeed, reservationFor, RESOURCES, roomToReserve } from './need';

const empty = project(environment('production'), environment('staging'), environment('preview'));
const running = after(empty, deploy('production'));
const limited = (state, gigabytes) => ({ ...state, quota: { cpuMillis: 100_000, memoryMib: gigabytes * 1024 } });
const gigabytesAfter = (state, change) => planChange(state, change).quota.after.memoryMib / 1024;
const stop = { kind: 'stop', environment: 'production' } as const;

describe("a project's need", () => {
  it('counts a running environment as max + 1 workers, even at min 0', () => {
    expect(projectNeed(after(running, scale('production', { minReplicas: 0 })))).toEqual({
      cpuMillis: 3000,
      memoryMib: 3072,
    });
  });

  it('counts nothing for one that is stopped or was never deployed', () => {
    expect(projectNeed(after(running, stop))).toEqual(NOTHING);
  });

  it('counts the ceiling, not the request', () => {
    expect(
      projectNeed(after(editSize(empty, 'small-2x', { memoryRequestMib: 100 }), deploy('production'))).memoryMib,
    ).toBe(3072);
  });

  it('counts the larger of both sizes in each resource during a rollout', () => {
    const change = setSize('production', 'medium-1x');
    expect(planChange(editSize(running, 'medium-1x', { cpuMillis: 500 }), change).quota).toMatchObject({
      before: { cpuMillis: 3000, memoryMib: 3072 },
      during: { cpuMillis: 3000, memoryMib: 6144 },
      after: { cpuMillis: 1500, memoryMib: 6144 },
    });
  });

  it('counts what larger workers reserve', () => {
    const production = environmentIn(running, 'production');
    const reserved = reservationFor(production, sizeNamed('medium-2x'));
    const state = withEnvironment(limited(running, 7), { ...production, sideSizes: [sizeNamed('medium-2x')] });
    expect(reserved).toEqual({ cpuMillis: 1000, memoryMib: 3072 });
    expect(roomToReserve(state).memoryMib).toBe(1024);
    expect(refusalOf(state, deploy('staging')).code).toBe('QUOTA_EXCEEDED');
  });
});

describe('the quota', () => {
  it('must fit the one extra worker, and may be met exactly', () => {
    expect(refusalOf(limited(empty, 2), deploy('production')).extras.needed.memoryMib).toBe(3072);
    expect(gigabytesAfter(limited(empty, 3), deploy('production'))).toBe(3);
  });

  it('applies to a resize, a scale and a start', () => {
    const refusals = [
      refusalOf(limited(running, 3), setSize('production', 'medium-1x')),
      refusalOf(limited(running, 3), scale('production', { maxReplicas: 3 })),
      refusalOf(limited(after(running, stop), 2), { ...stop, kind: 'start' }),
    ];
    expect(refusals.map(({ code }) => code)).toEqual(Array(3).fill('QUOTA_EXCEEDED'));
  });

  it('is not freed by a move to a smaller size until that has succeeded', () => {
    const shrink = setSize('production', 'micro');
    expect(refusalOf(begin(limited(running, 4), shrink), deploy('staging')).code).toBe('QUOTA_EXCEEDED');
    expect(gigabytesAfter(after(limited(running, 4), shrink), deploy('staging'))).toBe(3.75);
  });

  it('checks each never-deployed environment alone, on top of the running ones', () => {
    expect(gigabytesAfter(limited(running, 12), setSize(null, 'medium-1x'))).toBe(6);
    expect(refusalOf(limited(running, 11), setSize(null, 'medium-1x')).message).toContain(
      '12 GB of memory once staging is deployed',
    );
  });

  it('accepts, once lowered, what does not raise the need in the exceeded resource', () => {
    expect(gigabytesAfter(limited(running, 1), deploy('production', 'art_2'))).toBe(3);
    expect(gigabytesAfter(limited(running, 1), setSize('production', 'small-1x'))).toBe(1.5);
    const shortOfCpu = { ...running, quota: { cpuMillis: 1, memoryMib: 100_000 } };
    expect(gigabytesAfter(shortOfCpu, setSize('production', 'medium-1x'))).toBe(6);
    expect(refusalOf(shortOfCpu, setSize('production', 'medium-2x')).code).toBe('QUOTA_EXCEEDED');
  });

  it('is never passed by any sequence of changes, unless the need was that high already', () => {
    fc.assert(
      fc.property(anyProject, anyEvents, (start, events) => {
        events.reduce((state, event) => {
          const next = happen(state, event);
          for (const resource of RESOURCES) {
            expect(projectNeed(next)[resource]).toBeLessThanOrEqual(
              Math.max(state.quota[resource], projectNeed(state)[resource]),
            );
          }
          return next;
        }, start);
      }),
      SEEDED,
    );
  });
});
