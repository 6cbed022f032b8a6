// Ways of running out of memory as ordinary programs do it. worker.py has the same workflows.
import { exec } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { setImmediate as nextTurn, setTimeout as pause } from 'node:timers/promises';
import { promisify } from 'node:util';
import { gunzip, gzipSync } from 'node:zlib';
import { serve, workflow } from '@berthage/sdk';

const MIB = 2 ** 20;
const shell = promisify(exec);
const page = JSON.stringify(Array.from({ length: 4000 }, (_, id) => ({ id, message: `request ${id} `.repeat(14) })));
const archive = gzipSync(Buffer.alloc(8 * MIB, 'a line of a log\n'));
const [cache, events] = [new Map(), new EventEmitter().setMaxListeners(0)];

/** Each takes about `mib` MiB, and returns what holds them. */
const FORMS = {
  async pages(mib) {
    const rows = [];
    for (let at = 0; at < mib; at++) {
      rows.push(...JSON.parse(page));
      await pause(2);
    }
    return rows;
  },
  index(mib) {
    const byKey = new Map();
    for (let at = 0; at < mib * 1000; at++) byKey.set(at, randomBytes(480).toString('hex'));
    return byKey;
  },
  async download(mib) {
    const chunks = [];
    for (let at = 0; at < mib * 16; at++) {
      chunks.push(randomBytes(MIB / 16));
      if (at % 16 === 0) await nextTurn();
    }
    return chunks;
  },
  async unzip(mib) {
    const files = [];
    for (let at = 0; at < mib; at += 8) files.push(await promisify(gunzip)(archive));
    return files;
  },
  matrix: (mib) => new Float64Array((mib * MIB) / 8).fill(0.5),
  // With no line break in its input, tail keeps all of it.
  pipeline: (mib, ms) => shell(`(head -c ${mib}M /dev/zero; sleep ${ms / 1000}) | tail | wc -c`),
  script: (mib, ms) =>
    shell(`python3 -c "import time; held = [b'x' * 2**20 for _ in range(${mib})]; time.sleep(${ms / 1000})"`),
};

async function use({ form, mib, ms = 0, afterMs = 0 }) {
  await pause(afterMs);
  const held = await FORMS[form](mib, ms);
  if (form !== 'pipeline' && form !== 'script') await pause(ms);
  return typeof held;
}

const workflows = {
  light: ({ ms }, ctx) => ctx.step('wait', () => pause(ms)),
  in_step: (input, ctx) => ctx.step('work', () => use(input)),
  between_steps: use,
  fan_out: (input, ctx) => Promise.all(Array.from({ length: input.steps }, () => ctx.step('part', () => use(input)))),
  cached: ({ form, mib }, ctx) => ctx.step('work', async () => cache.set(cache.size, await FORMS[form](mib)).size),
  listening: ({ form, mib }, ctx) =>
    ctx.step('work', async () => {
      const held = await FORMS[form](mib);
      events.on('reload', () => held);
    }),
};

if (process.env.MODEL_MIB) cache.set('model', await FORMS.download(Number(process.env.MODEL_MIB)));
await serve({ workflows: Object.entries(workflows).map(([name, run]) => workflow(name, run)) });
