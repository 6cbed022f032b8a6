import { execFileSync, spawn } from 'node:child_process';
import { createReadStream, openSync, ftruncateSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { setTimeout as pause } from 'node:timers/promises';

const MIB = 1024 * 1024;
const kept = [];
const fill = (mib) => Array.from({ length: mib }, () => Buffer.alloc(MIB, 1));

/** What a scripted step can do after it has reported to the outside world. */
export const behaviours = {
  async allocate(mib) {
    const buffers = fill(mib);
    await pause(200);
    return buffers.length;
  },
  async leak(mib) {
    kept.push(fill(mib));
    await pause(200);
  },
  /** Under cgroup v2: passes the share at which it is to grow, times the wait for the new limit, and then passes the old one. */
  async outgrow(share) {
    const read = (file) => readFileSync(`${process.env.BERTHAGE_CGROUP_DIR}/${file}`, 'utf8');
    const [limit, held] = [Number(read('memory.max')), []];
    const hasGrown = () => Number(read('memory.max')) > limit;
    const fillTo = async (bytes, isEnough = () => false) => {
      while (Number(/^anon (\d+)/m.exec(read('memory.stat'))[1]) < bytes && !isEnough())
        await pause(10, held.push(fill(1)));
    };
    await fillTo(share * limit - 2 * MIB);
    const start = performance.now();
    await fillTo((share + 0.05) * limit, hasGrown);
    while (!hasGrown()) await pause(10);
    const waitedMs = performance.now() - start;
    await fillTo(1.1 * limit);
    return { waitedMs, headroomMib: ((1 - share) * limit) / MIB, heldMib: held.length };
  },
  /** With few, large values. V8 would go through millions of small ones again and again before it gave up. */
  fillHeap() {
    for (;;) kept.push(new Array(4096).fill(0.5));
  },
  churn(gib) {
    const alive = Array.from({ length: 60 * 16 }, () => new Array(8192).fill(0.5));
    // Each array outlives several collections of the young generation, so the old one has to be collected too.
    for (let made = 0; made < gib * 1024 * 16; made++) alive[made % alive.length] = new Array(8192).fill(made + 0.5);
    return alive.length;
  },
  async streamFile(mib) {
    const path = `${tmpdir()}/large`;
    ftruncateSync(openSync(path, 'w'), mib * MIB);
    let bytes = 0;
    for (let pass = 0; pass < 2; pass++)
      for await (const chunk of createReadStream(path, { highWaterMark: MIB / 4 })) bytes += chunk.length;
    return bytes / MIB;
  },
  async fillTmpfs(mib) {
    const path = `/dev/shm/${process.env.BERTHAGE_WORKER_ID}`;
    const chunk = Buffer.alloc(MIB, 1);
    for (let written = 0; written < mib; written++) writeFileSync(path, chunk, { flag: 'a' });
    await pause(200);
    rmSync(path);
  },
  childAllocates: (mib) =>
    String(execFileSync('node', ['-e', `const kept = Buffer.alloc(${mib * MIB}, 1); setTimeout(() => kept, 1000)`])),
  detachChild: () => spawn('sleep', ['600'], { detached: true, stdio: 'ignore' }).unref(),
  shell: (command) => execFileSync('sh', ['-c', `(${command}) 2>&1; true`], { encoding: 'utf8' }),
  environment: () => process.env,
  abort: () => process.abort(),
  /** A crash that the SDK cannot put off, as one in native code. */
  segfault: () => execFileSync('sh', ['-c', 'kill -SEGV $PPID']),
  exit: (code) => process.exit(code),
  forgetAwait(message) {
    void Promise.reject(new Error(message));
    return new Promise(() => undefined);
  },
  feignHeapAbort() {
    console.error('FATAL ERROR: Reached heap limit Allocation failed - JavaScript heap out of memory');
    process.exit(1);
  },
  /** Dies in the next of several ways each time that it is called. */
  dieInTurn: (ways, { number }) => behaviours[ways[(number - 1) % ways.length]](137),
  /** Never yields. It sleeps between the turns of its loop, which leaves the CPU to other tests. */
  spin() {
    const cell = new Int32Array(new SharedArrayBuffer(4));
    for (;;) Atomics.wait(cell, 0, 0, 10);
  },
  pause: (ms, { number }) => pause(ms, number),
  print: (text) => console.log(text),
  write: (text) => void process.stdout.write(text),
  return: (value) => value,
  returnText: (bytes) => 'x'.repeat(bytes),
  returnOdd(kind) {
    const cycle = {};
    cycle.self = cycle;
    return { bytes: Buffer.of(1), cycle, undefined, date: new Date(0) }[kind];
  },
  throw(message) {
    throw Object.assign(new RangeError(message), { code: 'SCRIPTED' });
  },
  throwUntilTry(lastTry, { tryNumber }) {
    if (tryNumber < lastTry) throw new Error(`try ${tryNumber}`);
    return tryNumber;
  },
  throwAtFirst(_, { number }) {
    if (number === 2) throw new Error('not this time');
    return number;
  },
};
