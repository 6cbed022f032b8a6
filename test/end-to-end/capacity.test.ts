import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { cleanEnv, runCli } from '../support/cli';
import { times } from '../support/wait';

// There is no server and no login in this file.
const home = mkdtempSync(join(tmpdir(), 'berthage-capacity-'));
afterAll(() => rmSync(home, { recursive: true }));
const capacity = (args, input, env) =>
  runCli(['capacity', ...(typeof args === 'string' ? args.split(' ') : args)], {
    cwd: home,
    env: cleanEnv(home, env),
    input,
  });
const json = async (args, input) => JSON.parse((await capacity(`${args} --json`, input)).stdout);

const node = (name, more = '') =>
  `Name: ${name}\n${more}Capacity:\n cpu: 2\n memory: 3788Mi\n pods: 17\nAllocatable:\n cpu: 1930m\n memory: 3106640Ki\n pods: 17\n` +
  'Non-terminated Pods: (2 in total)\nAllocated resources:\n Resource Requests Limits\n cpu 125m (6%) 0 (0%)\n memory 100Mi (3%) 0 (0%)\n';

describe('resuming a long transcript', () => {
  const line = '--point 150.2Mi=828Mi --point 600Mi=2178Mi';

  test.each([
    [`${line} --transcript 256Mi`, 1146, 2560, 12, 'interpolated'],
    [`${line} --transcript 400Mi`, 1578, 3584, 8, 'interpolated'],
    ['--peak 1146Mi', 1146, 2560, 12, 'measured'],
    ['--peak 1970Mi', 1970, 4096, 7, 'measured'],
    [`${line} --transcript 600Mi`, 2178, 4608, 6, 'measured'],
    ['--peak 2785Mi', 2785, 5632, 5, 'measured'],
  ])(
    '%s peaks at %i MiB and needs %i, of which %i fit on a node',
    async (flags, peakMib, memoryMib, workersPerNode, basis) => {
      const answer = await json(`headroom ${flags} --rule half --step 512Mi --allocatable-memory 30Gi`);
      expect(answer).toMatchObject({ peakMib, memoryMib, workersPerNode, basis, estimated: basis !== 'measured' });
      expect(await json(`fit --allocatable-memory 30Gi --memory ${memoryMib}Mi`)).toMatchObject({
        workersPerNode,
        limitedBy: 'memory',
      });
    },
  );

  test('a peak of 1970 MiB is 78 under the half of 4096, and 334 under that of 4608', async () => {
    const check = (memory) => `headroom --peak 1970Mi --rule half --allocatable-memory 30720Mi --memory ${memory}`;
    expect(await json(check('4Gi'))).toMatchObject({ marginMib: 78, workersPerNode: 7 });
    expect(await json(check('4.5Gi'))).toMatchObject({ marginMib: 334, workersPerNode: 6 });
    expect(await capacity(check('3Gi'))).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('must fall by 434Mi'),
    });
  });

  test('an estimate beyond the points is labelled so', async () => {
    const { stdout } = await capacity(
      `headroom ${line} --point 511Mi=1970Mi --point 799.4Mi=2785Mi --transcript 1Gi --rule 50%`,
    );
    expect(stdout).toMatch(/^Peak: 3473Mi \(estimated, beyond the measured points/);
    expect(stdout).toContain('Memory: 5210Mi, for 50% headroom');
  });
});

describe('lowering a request from 2Gi to 1536Mi', () => {
  const peaks = [
    ...times(10_510 - 383, (at) => 1536 - (at % 1200)),
    ...times(195, (at) => 2048 - at),
    ...times(188, (at) => 2049 + 25 * at),
  ];
  writeFileSync(join(home, 'peaks.csv'), `run,peak_mib\n${peaks.map((mib, at) => `r${at},${mib}\n`).join('')}`);
  const lowering = 'peaks peaks.csv --request 1.5Gi --from-request 2Gi --ceiling 8Gi';

  test('exposes 1.9% more of 10,510 runs to eviction, and none to a kill', async () => {
    const figures = {
      count: 10_510,
      aboveRequest: 383,
      aboveFromRequest: 188,
      newlyExposed: 195,
      aboveCeiling: 0,
      ratio: 5.33,
    };
    expect(await json(lowering)).toMatchObject({
      ...figures,
      p95Mib: peaks.toSorted((a, b) => a - b)[9984],
      maxMib: 6724,
    });
    const { stdout } = await capacity(lowering);
    for (const text of [
      '383 (3.6%)',
      '188 (1.8%)',
      '195 (1.9%) to eviction, and none to an out-of-memory kill',
      '─ request, 1536Mi',
    ])
      expect(stdout).toContain(text);
  });

  test('is a ratio of 5.33 under 8Gi, which a cap of 5 refuses', async () => {
    expect(await capacity(`${lowering} --max-ratio 5`)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('ratio of 5.33, and the cap is 5'),
    });
    expect(await json('peaks peaks.csv --ceiling 8Gi --max-ratio 5')).toMatchObject({ neededRequestMib: 1639 });
  });
});

test('three pods add up to 2 vCPU and 4 GiB, and are Burstable', async () => {
  const pods = '--pod 500m..4/1Gi..2Gi --pod 1..4/1Gi..2Gi --pod 500m..4/2Gi..4Gi';
  const args = `estimate ${pods} --node 4/16Gi --no-control-plane`;
  expect(await json(args)).toMatchObject({
    requested: { cpuMillis: 2000, memoryMib: 4096 },
    pods: times(3, () => ({ qosClass: 'burstable' })),
    nodeTypes: [{ nodes: 2 }],
  });
  expect((await capacity(args)).stdout).toMatch(/500m\/2Gi +4\/4Gi +Burstable/);
});

test('a worker of 3000Mi does not fit a node of 3788Mi, and the reason is given', async () => {
  const reason = 'it requests 3000Mi of memory, and 2933Mi is free: 3033Mi allocatable, less 100Mi for other pods';
  expect(await json('fit --nodes - --memory 3000Mi', node('a'))).toMatchObject({
    workersPerNode: 0,
    limitedBy: 'memory',
    reason,
  });
  expect((await capacity('fit --allocatable-memory 3106640Ki --other-memory 100Mi --memory 3000Mi')).stdout).toBe(
    `No worker fits: ${reason}.\n`,
  );
  expect(await capacity('estimate --nodes - --workers 1x1/3000Mi', node('a'))).toMatchObject({
    code: 1,
    stdout: expect.stringContaining(reason),
  });
});

test('fit takes the least over memory, CPU and pods, with overhead, on the nodes that are open', async () => {
  const nodes = node('a', 'Taints: gpu:NoSchedule\n') + node('b') + node('c');
  const fit = (flags) => json(`fit --nodes - ${flags}`, nodes);
  expect(await fit('--memory 512Mi --cpu 500m')).toMatchObject({
    workersPerNode: 3,
    limitedBy: 'cpu',
    totalWorkers: 6,
    nodes: [
      { name: 'a', workers: 0 },
      { name: 'b', workers: 3 },
      { name: 'c', workers: 3 },
    ],
  });
  expect(await fit('--memory 64Mi --tolerate gpu')).toMatchObject({
    workersPerNode: 15,
    limitedBy: 'pods',
    totalWorkers: 45,
  });
  expect(await fit('--memory 512Mi --overhead-memory 100Mi')).toMatchObject({ workersPerNode: 4, limitedBy: 'memory' });
});

test('estimate says whether the nodes of a file hold the mix, and how far quota oversells them', async () => {
  const args = 'estimate --nodes - --workers 4x250m/1Gi --quota 16/32Gi --no-control-plane';
  const nodes = ['a', 'b', 'c'].map((name) => node(name)).join('\n');
  expect(await json(args, nodes)).toMatchObject({
    nodeTypes: [{ nodes: 4 }],
    cluster: { nodes: 3, fits: true, fitsAfterLoss: false, oversell: { cpu: 4.43, memory: 5.58 } },
  });
  expect((await capacity(args, nodes)).stdout).toContain('Cluster: 3 nodes: enough, but not with 1 node lost');
});

test('a snapshot is read with a warning, which stays off the standard output', async () => {
  const { stdout, stderr } = await capacity('peaks - --json', 'NAME CPU(cores) MEMORY(bytes)\na 1m 400Mi\n');
  expect(JSON.parse(stdout)).toMatchObject({ count: 1, maxMib: 400, source: 'kubectl_top' });
  expect(stderr).toMatch(/hides the tail[^]*Not enough data/);
});

test.each([
  ['fit --allocatable-memory 30Gi --memory 512m', 2, /--memory.*Did you mean 512Mi\?/],
  [['fit', '--allocatable-memory', '30Gi', '--memory', '  '], 2, /such as 512Mi/],
  ['fit --memory 1Gi', 2, /--allocatable-memory, or --nodes/],
  ['headroom --peak 0', 2, /cannot be zero/],
  ['headroom --point 1Mi=2Mi --transcript 5Mi', 2, /two different transcript sizes/],
  ['estimate --node 4/16Gi --workers 3x1/2Gi..1Gi', 2, /request comes first/],
  ['estimate --node 4/16Gi --workers 999999x1/1Gi', 2, /workers.*count/],
  ['peaks missing.csv', 2, /Cannot read missing.csv/],
  ['peaks - --unit m', 2, /--unit must be/],
  ['peaks -', 1, /^Cannot use standard input. Line 1 has "400".*Pass --unit/],
])('%s is refused with the cause', async (args, code, message) => {
  expect(await capacity(args, '400\n')).toEqual({ code, stdout: '', stderr: expect.stringMatching(message) });
});

test('a file over the limit is refused', async () => {
  for (const path of ['peaks.csv', '-']) {
    const { stderr } = await capacity(`peaks ${path}`, '1Mi\n'.repeat(500), {
      BERTHAGE_MAX_CAPACITY_FILE_BYTES: '1024',
    });
    expect(stderr).toContain('over the limit of 1 KiB');
  }
});
