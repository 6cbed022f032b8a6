// An agent that misuses memory in the ways that real ones do. agent.py has the same workflows and inputs.
import { execFile } from 'node:child_process';
import { randomFillSync, randomUUID } from 'node:crypto';
import { open, rm } from 'node:fs/promises';
import { setTimeout as pause } from 'node:timers/promises';
import { promisify } from 'node:util';
import { serve, workflow } from '@berthage/sdk';

const MIB = 2 ** 20;
/** A row takes 128 bytes of V8's heap, with its array and its place in the list. */
const ROWS_PER_MIB = MIB / 128;
const LINES_PER_MIB = 256;
const noise = randomFillSync(Buffer.alloc(MIB / LINES_PER_MIB));

// Each of these three allocates one MiB, and writes to all of it.
function allocateBuffers() {
  return Buffer.alloc(MIB, 1);
}

function allocateObjects() {
  const rows = new Array(ROWS_PER_MIB);
  for (let id = 0; id < ROWS_PER_MIB; id++) rows[id] = { id, level: 3, counts: [id, id, id] };
  return rows;
}

function allocateStrings() {
  const lines = [];
  for (let line = 0; line < LINES_PER_MIB; line++) lines.push(noise.toString('latin1', 16));
  return lines;
}

const ALLOCATE = { buffers: allocateBuffers, objects: allocateObjects, strings: allocateStrings };

/** With `yields: false` the event loop gets no turn until all is allocated, however slow the rate. */
async function fill({ mib, kind = 'buffers', mibPerSecond = Infinity, yields = true }) {
  const [held, start] = [[], performance.now()];
  while (held.length < mib) {
    held.push(ALLOCATE[kind]());
    const earlyMs = start + (held.length / mibPerSecond) * 1000 - performance.now();
    if (yields) await (earlyMs >= 1 ? pause(earlyMs) : new Promise(setImmediate));
    else if (earlyMs > 0) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, earlyMs);
  }
  return held;
}

async function holdFor(input) {
  const held = await fill(input);
  await pause(input.ms ?? 0);
  return held.length;
}

const hold = (input, ctx) => ctx.step('hold', () => holdFor(input));

function child({ mib, ms = 0 }, ctx) {
  const script = `const held = Buffer.alloc(${mib * MIB}, 1); setTimeout(() => held.length, ${ms});`;
  return ctx.step('child', () => promisify(execFile)(process.execPath, ['-e', script]).then(() => mib));
}

async function wide({ steps, ...input }, ctx) {
  return (await Promise.all(Array.from({ length: steps }, () => ctx.step('part', () => holdFor(input))))).length;
}

const leaked = [];
const leak = (input, ctx) => ctx.step('leak', async () => leaked.push(await fill(input)));

/** Holds no more than `liveMib` at a time. */
function garbage({ mib, liveMib = 8, ...input }, ctx) {
  return ctx.step('garbage', async () => {
    for (let made = 0; made < mib; made += liveMib) await fill({ ...input, mib: liveMib });
    return mib;
  });
}

const light = (input, ctx) => ctx.step('light', () => pause(input?.ms ?? 0, 'done'));

function tmpfs({ mib, ms = 0 }, ctx) {
  return ctx.step('tmpfs', async () => {
    const [path, block] = [`/dev/shm/berthage-test-${randomUUID()}`, Buffer.alloc(MIB, 1)];
    const file = await open(path, 'w');
    // Without a name, the file's memory is given back even if the worker is killed.
    await rm(path);
    for (let written = 0; written < mib; written++) await file.write(block);
    await pause(ms);
    await file.close();
    return mib;
  });
}

const workflows = { hold, heavy: hold, child, wide, leak, garbage, light, tmpfs };
await serve({ workflows: Object.entries(workflows).map(([name, run]) => workflow(name, run)) });
