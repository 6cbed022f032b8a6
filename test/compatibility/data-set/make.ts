// npm run data-set -- NAME   stores an installation of this version, which every later one has to open
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { Installation } from '../../support/installation';
import { fill, FILL_OPTIONS } from './fill';
import { fillLeak, fillMemory } from './fill-memory';

const name = process.argv[2] ?? '';
const folder = join('test/compatibility/data-sets', name);
if (!/^[\w.-]+$/.test(name)) throw new Error('Usage: npm run data-set -- NAME');
// It fails if the folder exists: a stored set stands for installations that exist, so it is never made again.
mkdirSync(folder);

const site = await Installation.start({ ...FILL_OPTIONS, embedded: true });
try {
  const expected = { ...(await fill(site)), memory: await fillMemory(site), leak: await fillLeak(site) };
  const [{ env, dataDir }, draft] = [site.controller, join(site.folder, 'backup.gz')];
  const { code, stderr } = await site.cli(['backup', draft, '--data-dir', dataDir]);
  if (code !== 0) throw new Error(stderr);
  const text = gunzipSync(readFileSync(draft)).toString();
  const path = [process.cwd(), homedir(), tmpdir()].find((own) => text.includes(`${own}/`));
  if (path) throw new Error(`The data names ${path}, a folder of this machine.`);

  const embeddedVersion = readFileSync(join(dataDir, 'database/PG_VERSION'), 'utf8').trim();
  const facts = { embeddedVersion, secretKey: env.BERTHAGE_SECRET_KEY, ...expected };
  writeFileSync(join(folder, 'backup.gz'), readFileSync(draft));
  writeFileSync(join(folder, 'expected.json'), `${JSON.stringify(facts)}\n`);
  console.log(`Wrote ${folder}`);
} finally {
  await site.dispose();
}
