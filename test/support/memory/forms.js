// Ways in which ordinary code comes to hold memory. The workflow `form` calls the function of the name that it is given,
// which allocates about `mib` MiB. The first site of the worker's memory should then have that name.
import { randomFillSync } from 'node:crypto';
import { once } from 'node:events';
import { createReadStream, readFileSync } from 'node:fs';
import { open, readFile, rm } from 'node:fs/promises';
import { createServer, get } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { promisify } from 'node:util';
import { gunzip, gzipSync } from 'node:zlib';
import { serve, workflow } from '@berthage/sdk';

const MIB = 2 ** 20;
const block = randomFillSync(Buffer.alloc(MIB));
const file = join(tmpdir(), `berthage-forms-${process.pid}`);
const server = createServer(async (request, response) => {
  for (let sent = 0; sent < Number(request.url.slice(1)); sent++)
    if (!response.write(block)) await once(response, 'drain');
  response.end();
});
await once(server.listen(0, '127.0.0.1').unref(), 'listening');
const url = `http://127.0.0.1:${server.address().port}`;

function buffersInALoop(mib) {
  const held = [];
  while (held.length < mib) held.push(Buffer.alloc(MIB, 1));
  return held;
}

async function buffersBetweenTimers(mib) {
  const held = [];
  while (held.length < mib) {
    held.push(Buffer.from(block));
    await pause(2);
  }
  return held;
}

function oneGiantBuffer(mib) {
  return Buffer.alloc(mib * MIB, 1);
}

function smallBuffers(mib) {
  const held = [];
  for (let count = 0; count < mib * 64; count++) held.push(Buffer.allocUnsafe(MIB / 64).fill(1));
  return held;
}

function typedArrays(mib) {
  const vectors = [];
  for (let count = 0; count < mib * 16; count++) {
    const vector = new Float64Array(MIB / 16 / 8);
    for (let at = 0; at < vector.length; at++) vector[at] = at;
    vectors.push(vector);
  }
  return vectors;
}

async function typedArraysBetweenTimers(mib) {
  const vectors = [];
  while (vectors.length < mib) {
    vectors.push(new Float32Array(MIB / 4).fill(0.5));
    await pause(2);
  }
  return vectors;
}

function objectsInALoop(mib) {
  const rows = [];
  for (let id = 0; id < mib * 8192; id++) rows.push({ id, level: 3, counts: [id, id, id] });
  return rows;
}

function objectsBetweenTimers(mib) {
  const pages = [];
  return new Promise((resolve) => {
    const timer = setInterval(function objectsBetweenTimers() {
      pages.push(Array.from({ length: 8192 }, (_, id) => ({ id, level: 3, counts: [id, id, id] })));
      if (pages.length >= mib) resolve((clearInterval(timer), pages));
    }, 2);
  });
}

function growingMap(mib) {
  const byKey = new Map();
  for (let id = 0; id < mib * 1000; id++) byKey.set(id, new Array(120).fill(id));
  return byKey;
}

function oneGiantArray(mib) {
  return new Array((mib * MIB) / 8).fill(0.5);
}

function stringsInALoop(mib) {
  const lines = [];
  for (let count = 0; count < mib * 256; count++)
    lines.push(block.toString('hex', count % 1000, (count % 1000) + 2040));
  return lines;
}

async function transcript(mib) {
  let text = '';
  for (let turn = 0; turn < mib * 16; turn++) {
    text += block.toString('base64', 0, 48 * 1024);
    if (turn % 16 === 0) await pause(1);
  }
  return text;
}

function oneGiantString(mib) {
  return 'x'.repeat(mib * MIB).toUpperCase();
}

async function* asyncGenerator(mib) {
  for (let page = 0; page < mib; page++) {
    await pause(1);
    yield Array.from({ length: 8192 }, (_, id) => ({ id, level: 3, counts: [id, id, id] }));
  }
}

function parsedFile() {
  return JSON.parse(readFileSync(file, 'utf8'));
}

function fileReadAtOnce() {
  return readFileSync(file);
}

async function fileReadInTheBackground() {
  const bytes = await readFile(file);
  return { bytes };
}

async function streamedFile() {
  const chunks = [];
  for await (const chunk of createReadStream(file)) chunks.push(chunk);
  return chunks;
}

async function unzipped(mib) {
  const [zipped, parts] = [gzipSync(Buffer.alloc(4 * MIB)), []];
  while (parts.length < mib / 4) parts.push(await promisify(gunzip)(zipped));
  return parts;
}

async function fetchedPages(mib) {
  const pages = [];
  while (pages.length < mib / 2) {
    const bodies = Array.from({ length: 5 }, async () => await (await fetch(`${url}/2`)).arrayBuffer());
    pages.push(...(await Promise.all(bodies)));
  }
  return pages;
}

async function downloadedChunks(mib) {
  const [response] = await once(get(`${url}/${mib}`), 'response');
  const chunks = [];
  for await (const chunk of response) chunks.push(chunk);
  return chunks;
}

async function writeFile(mib, piece, [start, end] = ['', '']) {
  const handle = await open(file, 'w');
  await handle.write(start);
  for (let written = 0; written < mib; written++) await handle.write(piece);
  await handle.write(end);
  await handle.close();
}

const bytesOnDisk = (mib) => writeFile(mib, block);
const rows = `${JSON.stringify({ id: 1, level: 3, counts: [1, 2, 3] })},`.repeat(8192);
const PREPARE = {
  parsedFile: (mib) => writeFile(mib, rows, ['[', '0]']),
  fileReadAtOnce: bytesOnDisk,
  fileReadInTheBackground: bytesOnDisk,
  streamedFile: bytesOnDisk,
};

const FORMS = {
  buffersInALoop,
  buffersBetweenTimers,
  oneGiantBuffer,
  smallBuffers,
  typedArrays,
  typedArraysBetweenTimers,
  objectsInALoop,
  objectsBetweenTimers,
  growingMap,
  oneGiantArray,
  stringsInALoop,
  transcript,
  oneGiantString,
  asyncGenerator: async (mib) => {
    const pages = [];
    for await (const page of asyncGenerator(mib)) pages.push(page);
    return pages;
  },
  parsedFile,
  fileReadAtOnce,
  fileReadInTheBackground,
  streamedFile,
  unzipped,
  fetchedPages,
  downloadedChunks,
};

const form = workflow('form', async ({ name, mib, ms = 0 }, ctx) => {
  await ctx.step('prepare', () => PREPARE[name]?.(mib));
  return ctx.step('hold', async () => {
    const held = await FORMS[name](mib);
    await rm(file, { force: true });
    await pause(ms);
    return typeof held;
  });
});

/** Light, and never quiet for long: it shares the connections, and is often the last to have run. */
const light = workflow('light', ({ ms }, ctx) =>
  ctx.step('light', async () => {
    await (await fetch(`${url}/0`)).text();
    for (const end = Date.now() + ms; Date.now() < end;) await pause(10);
  }),
);

await serve({ workflows: [form, light, workflow('forms', () => Object.keys(FORMS))] });
