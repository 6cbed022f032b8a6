import { describe, expect, test } from 'vitest';
import {
  after,
  begin,
  deploy,
  editSize,
  environment,
  project,
  setSize,
  sizeNamed,
} from '../../libs/server/deployments/src/project.fixture';
import { planGrowth } from '../../libs/server/fleet/src/growth/plan-growth';

/** Three places of 512 MiB, with a ceiling of 2 GB. */
const running = (escalationSize = 'medium-1x') =>
  after(project(environment('prod', {}, { escalationSize })), setSize('prod', 'small-1x'), deploy('prod'));
const withQuota = (state, memoryMib, cpuMillis = 100_000) => ({ ...state, quota: { memoryMib, cpuMillis } });
const CONTAINERS = { growsAtShare: 0.75, canShrink: false };

function plan(worker = {}, { project = running(), ...more } = {}) {
  const { grownSize = null } = worker;
  return planGrowth({
    project,
    environment: project.environments[0],
    roomToRunMib: 100_000,
    roomOnHostMib: null,
    runtime: { growsAtShare: 0.88, canShrink: true },
    lately: null,
    followsReplacement: false,
    ...more,
    worker: {
      ...{ status: 'ready', canGrow: true, ownSize: sizeNamed('small-1x'), hasReservation: false, grownSize },
      ...{ reservedSize: null, limitMib: grownSize?.memoryMib ?? 512, usedMib: 460, runs: 1, holdsUpQueue: false },
      ...worker,
    },
  });
}
const summary = (step) => step && `${step.kind} ${step.refusal?.reason ?? step.size?.name ?? ''}`.trim();
const grown = (name, usedMib, more) => ({ grownSize: sizeNamed(name), usedMib, ...more });
const lately = (peakMib, more) => ({ lately: { peakMib, neededMib: null, wasIdle: false, ...more } });

describe('growing', () => {
  test('only memory grows, and the request keeps its distance from the limit', () => {
    const ownSize = { ...sizeNamed('small-1x'), memoryRequestMib: 400 };
    expect(plan({ ownSize }, { project: withQuota(running(), 2048, 1500) })).toMatchObject({
      kind: 'reserve',
      size: { name: 'small-2x', cpuMillis: 500, memoryMib: 1024, memoryRequestMib: 912 },
    });
  });

  const resizing = begin(running(), setSize('prod', 'small-2x'));
  const retired = (name) => ({ project: editSize(running(), name, { offered: false }) });
  test.each([
    ['below the share', { usedMib: 450 }, {}, undefined],
    ['a container, at its lower share', { usedMib: 384 }, { runtime: CONTAINERS }, 'reserve small-2x'],
    ['crowded while runs wait', { usedMib: 420, holdsUpQueue: true }, {}, 'reserve small-2x'],
    ['draining, with a step open', { status: 'draining' }, {}, 'reserve small-2x'],
    ['grown once', grown('small-2x', 950), {}, 'reserve medium-1x'],
    ['at the ceiling', grown('medium-1x', 2000), {}, undefined],
    ['with escalation off', {}, { project: running(null) }, undefined],
    ['on an old SDK, or in an experiment', { canGrow: false }, {}, undefined],
    ['with no run', { runs: 0 }, {}, undefined],
    ['stopped', {}, { project: after(running(), { kind: 'stop', environment: 'prod', graces: {} }) }, undefined],
    ['deleted', {}, { environment: undefined }, undefined],
    ['past a retired size', {}, retired('small-2x'), 'reserve medium-1x'],
    ['beneath a retired ceiling', grown('small-2x', 950), retired('medium-1x'), undefined],
    ['one MiB short of quota', {}, { project: withQuota(running(), 2047) }, 'refuse quota'],
    ['while larger workers drain', {}, { roomToRunMib: 511 }, 'refuse quota'],
    ['into the place that a rollout counts', {}, { project: withQuota(resizing, 3072) }, 'reserve small-2x'],
    ['beyond that place', grown('small-2x', 950), { project: withQuota(resizing, 4095) }, 'refuse quota'],
    ['on a full host', {}, { roomOnHostMib: 511 }, 'refuse host'],
  ])('%s', (_, worker, state, expected) => expect(summary(plan(worker, state))).toBe(expected));
});

describe('what an earlier controller left', () => {
  const reservedSize = sizeNamed('small-2x');
  test.each([
    ['a reservation', { reservedSize }, {}, 'apply small-2x'],
    ['a reservation, with the ceiling since cleared', { reservedSize }, { project: running(null) }, 'apply small-2x'],
    ['a raised limit', { reservedSize, limitMib: 1024 }, {}, 'confirm small-2x'],
    ['a lowered limit', grown('small-2x', 460, { limitMib: 512 }), {}, 'apply small-2x'],
    [
      'a resize that is no longer needed',
      { reservedSize, usedMib: 50 },
      { runtime: CONTAINERS, ...lately(50) },
      'replace',
    ],
  ])('%s', (_, worker, state, expected) => expect(summary(plan(worker, state))).toBe(expected));
});

describe('giving the size back', () => {
  const keeps = lately(1500, { neededMib: 60 });
  test.each([
    ['too soon to tell', grown('medium-1x', 50), {}, undefined],
    ['after a recent peak', grown('medium-1x', 50), lately(1500), undefined],
    ['all the way', grown('medium-1x', 50), lately(409), 'shrink small-1x'],
    ['part of the way', grown('medium-1x', 50), lately(410), 'shrink small-2x'],
    ['not while it is rising again', grown('medium-1x', 820), lately(50), undefined],
    ['a container', grown('medium-1x', 50), { runtime: CONTAINERS, ...lately(50) }, 'replace'],
    ['idle since its peak', grown('medium-1x', 50, { runs: 0 }), lately(1500, { wasIdle: true }), 'shrink small-1x'],
    ['idle and still full', grown('medium-1x', 1500, { runs: 0 }), lately(1500, { wasIdle: true }), 'replace'],
    ['busy with light runs and still full', grown('medium-1x', 1500), keeps, 'replace'],
    [
      'the same, just after its predecessor',
      grown('medium-1x', 1500),
      { ...keeps, followsReplacement: true },
      undefined,
    ],
    ['not replaced when it is about to shrink', grown('medium-1x', 50), keeps, undefined],
    ['a run that holds the memory', grown('medium-1x', 1500), lately(1500, { neededMib: 1490 }), undefined],
    ['above a lowered ceiling', grown('medium-1x', 1500), { project: running('small-2x') }, 'replace'],
    ['already leaving', grown('medium-1x', 1500, { status: 'draining' }), { project: running(null) }, undefined],
  ])('%s', (_, worker, state, expected) => expect(summary(plan(worker, state))).toBe(expected));
});
