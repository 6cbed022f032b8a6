// Each parser of our own gets seeded input that is nearly right. It has to give a result or its own refusal, and nothing else.
import { Duplex, Readable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import { readNodes, readPeaks } from '@berthage/capacity';
import {
  formatQuantity,
  InputError,
  measureJson,
  parseManifest,
  parseQuantity,
  parseTypedCpu,
  parseTypedMemory,
  rawMembers,
  readEnvFile,
} from '@berthage/contracts';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { inspectArchive } from '../../libs/server/deployments/src/artifacts/inspect-archive';
import { message } from '../../libs/server/platform/src/database/embedded/messages';
import { Multiplexer } from '../../libs/server/platform/src/database/embedded/multiplexer';
import { archive, MANIFEST, tar } from '../support/archives';

const seed = Number(process.env.BERTHAGE_TEST_SEED ?? 1);
const holds = (numRuns, ...property) => fc.assert(fc.asyncProperty(...property), { seed, numRuns });
const textOf = (pieces, maxLength) => fc.string({ unit: fc.constantFrom(...pieces), maxLength, size: 'max' });

const SPLINTERS = [...'"\'\\[]{},:;|#-.e0 \t\r\n\0\xff€', '', '9'.repeat(30), '1e999', 'null', '&a', '*a'];
/** One of the samples, with up to four stretches replaced. */
const damaged = (...samples) =>
  fc
    .tuple(
      fc.constantFrom(...samples),
      fc.array(fc.tuple(fc.nat(), fc.nat(8), fc.constantFrom(...SPLINTERS)), { maxLength: 4 }),
    )
    .map(([sample, edits]) =>
      edits.reduce((bytes, [place, length, splinter]) => {
        const at = place % (bytes.length + 1);
        return Buffer.concat([bytes.subarray(0, at), Buffer.from(splinter), bytes.subarray(at + length)]);
      }, Buffer.from(sample)),
    );

async function resultOrRefusal(parse, isRefusal = (error) => error instanceof InputError) {
  try {
    return await parse();
  } catch (error) {
    if (!isRefusal(error)) throw error;
  }
}

test('raw JSON: any text can be measured, and of valid text the members are those that JSON.parse finds', () =>
  holds(
    1000,
    damaged('{"a": [1, {"b\\\\": "],\\""}], "\\u0061b" : {"c":[[ ]]} ,"d":-1e3}', '[[],"\\\\",{},0]'),
    async (bytes) => {
      const text = bytes.toString();
      expect(measureJson(text, 1).depth).toBe(Math.min(2, measureJson(text).depth));
      const parsed = await resultOrRefusal(
        () => JSON.parse(text),
        () => true,
      );
      if (typeof parsed !== 'object' || parsed === null) return;
      const members = [...rawMembers(text)].map(([key, member]) => [key, JSON.parse(member)]);
      expect(Object.fromEntries(members)).toEqual({ ...parsed });
      expect(measureJson(text).values).toBeGreaterThan(members.length);
    },
  ));

const LIMITS = { maxUnpackedBytes: 100_000, maxArtifactFiles: 100 };
const inspect = (bytes) =>
  resultOrRefusal(
    () => inspectArchive(Readable.from([bytes]), LIMITS),
    ({ code }) => code === 'VALIDATION_FAILED' || code === 'PAYLOAD_TOO_LARGE',
  );

test('archives: damage to either layer is refused or harmless', () => {
  const whole = tar(MANIFEST, { path: 'a/', type: 'Directory' }, { path: `a/${'b'.repeat(120)}`, text: 'text' });
  return holds(
    150,
    fc.oneof(
      damaged(whole).map((bytes) => gzipSync(bytes)),
      damaged(gzipSync(whole)),
    ),
    async (bytes) => {
      expect((await inspect(bytes))?.fileCount ?? 0).toBeLessThanOrEqual(3);
    },
  );
});

test('archives: one is taken exactly if every path stays inside and no file is in the way of another entry', () => {
  const path = fc.array(fc.constantFrom('a', 'a', 'b', 'b', 'c', '.a', '...', '.', '.', '', '..'), {
    minLength: 1,
    maxLength: 3,
  });
  const entry = fc.record({
    path: path.map((parts) => `./${parts.join('/')}`),
    type: fc.constantFrom('File', 'Directory'),
  });
  return holds(
    150,
    fc.array(
      entry.filter(({ path }) => !path.endsWith('/')),
      { maxLength: 4 },
    ),
    async (entries) => {
      const plain = entries.map(({ path }) => path.split('/').filter((part) => part !== '' && part !== '.'));
      const blocks = (parts, at) =>
        entries[at].type === 'File' &&
        (parts.length === 0 ||
          plain.some((other, its) => its !== at && parts.every((part, depth) => other[depth] === part)));
      const isSound = !plain.flat().includes('..') && !plain.some(blocks);
      expect((await inspect(archive(MANIFEST, ...entries))) !== undefined).toBe(isSound);
    },
  );
});

test('manifests and .env files: each gives its contents or says what is wrong', () =>
  holds(
    250,
    damaged(
      'project: a/b\ncommand: "node w.js" # x\ninstall: |\n  npm ci\ninstallSecrets: [A, B]\n',
      'A=1\nexport B="x\ny"\n',
    ),
    async (bytes) => {
      const { manifest, error } = parseManifest(bytes);
      expect(manifest?.command ?? error).toEqual(expect.any(String));
      expect(readEnvFile(bytes.toString())).toBeTypeOf('object');
    },
  ));

test('a manifest with all that it can hold is within the limit on tokens', () => {
  const secrets = Array.from({ length: 100 }, (_, at) => `  # why\n  - SECRET_${at} # which\n`).join('');
  const yaml = `---\nproject: a/b\ncommand: "${'['.repeat(3000)}"\ninstall: npm ci\nbundle: workspace\ninstallSecrets:\n${secrets}`;
  expect(parseManifest(Buffer.from(yaml)).manifest.installSecrets).toHaveLength(100);
});

test('quantities: what is read can be written and read again, and a typed amount is in range or refused', () =>
  holds(1000, textOf([...'0019.+-eEmMGkn ,', 'Mi', 'Ei', 'GB', '999'], 6), async (text) => {
    const quantity = parseQuantity(text);
    if (quantity?.format === 'decimal') expect(parseQuantity(formatQuantity(quantity)).nanos).toBe(quantity.nanos);
    for (const parse of [parseTypedMemory, parseTypedCpu])
      expect(await resultOrRefusal(() => parse(text))).toSatisfy(
        (amount) => amount === undefined || (amount > 0 && amount < 2 ** 31),
      );
  }));

test('tables: peaks and nodes are finite figures, or the file is refused', () => {
  const node = {
    metadata: { name: 'n', labels: {} },
    spec: {},
    status: { allocatable: { cpu: '3920m', memory: '15Gi', pods: '110' } },
  };
  const samples = [
    'run,peak_mib\n"a, b",512\nc,"1,024"\n',
    'Peaks\n\nrun;Peak (GiB)\r\na;0,5\r\nb;1,25\r\n',
    '| run | peak |\n|---|---|\n| a | 512Mi |\n| b | 2 GB |\n',
    'NAME   CPU(cores)   MEMORY(bytes)\npod-a  5m           512Mi\n',
    '{"status":"success","data":{"resultType":"matrix","result":[{"metric":{"pod":"a"},"values":[[1,"536870912"]]}]}}',
    JSON.stringify({ kind: 'List', items: [node] }),
  ];
  return holds(400, damaged(...samples), async (bytes) => {
    const peaks = (await resultOrRefusal(() => readPeaks(bytes)))?.peaksMib ?? [];
    const nodes = (await resultOrRefusal(() => readNodes(bytes))) ?? [];
    const figures = [
      ...peaks,
      ...nodes.flatMap((one) => Object.values(one).filter((value) => typeof value === 'number')),
    ];
    expect(figures.filter((figure) => !(Number.isFinite(figure) && figure >= 0))).toEqual([]);
  });
});

/** The requests that reach the database when a client sends these bytes, cut at these places, and then hangs up. */
async function requestsThrough(bytes, cuts) {
  const requests = [];
  const database = {
    async execProtocolRawStream(request, { onRawData }) {
      requests.push(request);
      onRawData(message('Z', 'I'));
    },
  };
  const ends = [...cuts.map((cut) => cut % (bytes.length + 1)).sort((a, b) => a - b), bytes.length];
  const chunks = ends.map((end, at) => bytes.subarray(ends[at - 1] ?? 0, end));
  const socket = new Duplex({
    objectMode: true,
    read: () => socket.push(chunks.shift() ?? null),
    write: (_, __, done) => done(),
  });
  await new Multiplexer(database, expect.unreachable).serve(socket);
  return requests;
}

const START_UP = Buffer.from([0, 0, 0, 8, 0, 3, 0, 0]);

test('the multiplexer: requests come out whole and in order, wherever the stream is cut', () => {
  const body = fc.uint8Array({ maxLength: 12 }).map(Buffer.from);
  const messageOf = (...types) => fc.tuple(fc.constantFrom(...types), body).map((parts) => message(...parts));
  const request = fc
    .tuple(fc.array(messageOf(...'PBDE'), { maxLength: 3 }), messageOf(...'SQH'))
    .map((parts) => Buffer.concat(parts.flat()));
  return holds(150, fc.array(request, { maxLength: 4 }), fc.array(fc.nat()), async (requests, cuts) => {
    expect(await requestsThrough(Buffer.concat([START_UP, ...requests]), cuts)).toEqual(requests);
  });
});

test('the multiplexer: a wrong length ends the connection, and no part of a message reaches the database', () =>
  holds(
    150,
    fc.integer({ min: -8, max: 3 }),
    fc.constantFrom(...'PQ'),
    fc.array(fc.nat()),
    async (length, type, cuts) => {
      const [sound, wrong] = [message('Q', 'SELECT 1\0'), message(type, 'text')];
      wrong.writeInt32BE(length, 1);
      expect(await requestsThrough(Buffer.concat([START_UP, sound, wrong, sound]), cuts)).toEqual([sound]);
    },
  ));
