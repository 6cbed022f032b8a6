// One core cannot touch fresh pages at the rate of the fastest real spike on every machine, so two threads share the work.
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { serve, workflow } from '@berthage/sdk';

const FILL = `
const { parentPort } = require('node:worker_threads');
const held = [];
parentPort.on('message', (mib) => {
  while (held.length < mib) held.push(Buffer.alloc(2 ** 20, 1));
  parentPort.postMessage('full');
});`;

/** Resolves with the MiB a second that the threads reached together. */
async function spike(mib) {
  const threads = [0, 1].map(() => new Worker(FILL, { eval: true, execArgv: [] }));
  await Promise.all(threads.map((thread) => once(thread, 'online')));
  const start = performance.now();
  for (const thread of threads) thread.postMessage(mib / threads.length);
  await Promise.all(threads.map((thread) => once(thread, 'message')));
  const seconds = (performance.now() - start) / 1000;
  await Promise.all(threads.map((thread) => thread.terminate()));
  return Math.round(mib / seconds);
}

await serve({ workflows: [workflow('spike', ({ mib }, ctx) => ctx.step('spike', () => spike(mib)))] });
