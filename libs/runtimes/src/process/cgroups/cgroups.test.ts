import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { poolLimit } from './limits';
import { locateOwnCgroup } from './locate';
import { Pool } from './pool';
import { WorkerCgroup } from './worker-cgroup';

const GIB = 2 ** 30;

test("the pool is the service's ceiling less 2 GiB and less 1 GiB, unless that leaves too little", () => {
  expect(poolLimit(12 * GIB, undefined)).toEqual({ softBytes: 10_737_418_240, hardBytes: 11_811_160_064 });
  expect(poolLimit(3 * GIB, undefined)).toEqual({ softBytes: GIB, hardBytes: 2 * GIB });
  expect(poolLimit(3 * GIB - 1, undefined)).toEqual({ hardBytes: null, why: expect.stringContaining('under 1 GiB') });
  expect(poolLimit(12 * GIB, 1024).hardBytes).toBe(GIB);
});

test('its own cgroup is found under v2, and under v1 in a container that mounts only a part', () => {
  expect(
    locateOwnCgroup('0::/system.slice/b.service\n', '30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n'),
  ).toMatchObject({
    version: 2,
    folders: { memory: '/sys/fs/cgroup/system.slice/b.service' },
  });
  const mounts = ['memory', 'cpu,cpuacct']
    .map((name) => `1 2 0:3 /docker/x /sys/fs/cgroup/${name} rw - cgroup cgroup rw,${name}`)
    .join('\n');
  expect(locateOwnCgroup('4:memory:/docker/x\n2:cpu,cpuacct:/docker/x/a\n0::/\n', mounts)).toEqual({
    version: 1,
    folders: { memory: '/sys/fs/cgroup/memory', cpu: '/sys/fs/cgroup/cpu,cpuacct/a', pids: undefined },
  });
  expect(locateOwnCgroup('', '')).toBeUndefined();
});

// Plain files stand in for the kernel's here, so these show what is written and how it is read, not what it enforces.
describe('with the files of cgroup v2', () => {
  function ownCgroup(procs) {
    const root = mkdtempSync(join(tmpdir(), 'berthage-test-'));
    onTestFinished(() => rmSync(root, { recursive: true }));
    const write = (name, text) => writeFileSync(join(root, name), String(text));
    mkdirSync(join(root, 'pool'));
    for (const name of ['cgroup.controllers', 'pool/cgroup.controllers']) write(name, 'cpu io memory pids');
    write('cgroup.procs', procs);
    write('memory.max', 12 * GIB);
    return {
      own: { version: 2, folders: { memory: root, cpu: root, pids: root } },
      write,
      read: (name) => readFileSync(join(root, name), 'utf8'),
    };
  }

  test('the server steps into a leaf, and the pool and the worker get their limits', () => {
    const { own, read } = ownCgroup(process.pid);
    Pool.create(own, 'pool', undefined).addWorker('w', { cpuMillis: 4000, memoryMib: 1024 }, 100);
    expect(
      ['pool-server/cgroup.procs', 'cgroup.subtree_control', 'pool/memory.high', 'pool/memory.max'].map(read),
    ).toEqual([String(process.pid), '+memory +cpu +pids', '10737418240', '11811160064']);
    const files = ['memory.max', 'memory.swap.max', 'memory.oom.group', 'cpu.weight', 'cpu.max', 'pids.max'];
    expect(files.map((name) => read(`pool/w/${name}`))).toEqual([String(GIB), '0', '1', '400', '400000 100000', '100']);
  });

  test('a cgroup that other processes share is left untouched', () => {
    const { own, read } = ownCgroup(`${process.pid}\n1`);
    expect(() => Pool.create(own, 'pool', undefined)).toThrow(/Delegate=yes/);
    expect(() => read('cgroup.subtree_control')).toThrow(/ENOENT/);
  });

  test.each([
    ['oom 1\noom_kill 2', 'own_limit'],
    ['oom 0\noom_kill 1', 'shared_limit'],
    ['max 9\noom 0\noom_kill 0', 'none'],
  ])('the events %j are a kill at %s', (events, kernelKill) => {
    const { own, write } = ownCgroup('');
    write('memory.events', events);
    write('memory.stat', 'anon 100\nfile 9000\nshmem 20\nanon_thp 7');
    const cgroup = new WorkerCgroup(own, GIB);
    expect([cgroup.check().workingSetBytes, cgroup.evidence().kernelKill]).toEqual([120, kernelKill]);
  });
});
