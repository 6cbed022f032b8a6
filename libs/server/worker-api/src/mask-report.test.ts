import { maskOf } from '@berthage/projects';
import { expect, it } from 'vitest';
import { maskReport } from './mask-report';

const SECRET = 'swordfish-and-chips';
const mask = maskOf([SECRET]);

function masked(text) {
  const site = { function: text, file: text };
  const report = { sites: [site], leakSites: [site], runs: [{ step: { name: text } }], refusal: { message: text } };
  return maskReport({ ...report, processes: [{ command: text }] }, mask);
}

it.each([
  ['psql postgres://ann:hunter2@db/app', 'psql postgres://***@db/app'],
  ['git clone https://ann:p@ss/w@host/x', 'git clone https://***@host/x'],
  ['psql postgres://ann:hunter2andmore…', 'psql postgres://***…'],
  ['curl https://host/file?sig=hunter2 -o out', 'curl https://host/file?*** -o out'],
  ['curl -H Authorization: Token hunter2 -o out', 'curl -H Authorization: *** -o out'],
  ['curl -H X-Api-Key: hunter2 -u ann:hunter2', 'curl -H X-Api-Key: *** -u ann:***'],
  ['tool --password hunter2 --api-key=hunter2 -v', 'tool --password *** --api-key=*** -v'],
  ['sh -c PGPASSWORD="hunter 2" pg_dump', 'sh -c PGPASSWORD=*** pg_dump'],
  ['tool {"token": "hunter2"}', 'tool {"token": ***}'],
  ['mysqldump -uroot -phunter2 app', 'mysqldump -uroot -p*** app'],
  ['tool ghp_16C7e42F292c6912E7710c838347Ae178B4a', 'tool ***'],
  ['ffmpeg -i /data/in.mp4 -vf scale=1280:720 -p 4 out.mp4', 'ffmpeg -i /data/in.mp4 -vf scale=1280:720 -p 4 out.mp4'],
])('shows the command %s as %s', (command, shown) => expect(masked(command).processes[0].command).toBe(shown));

it.each([
  ['a Python literal', `it's-my"Tulip`, String.raw`it\'s-my"Tulip`],
  ["Python's shlex.quote", `it's-my"Tulip`, `it'"'"'s-my"Tulip`],
  ['single quotes', `it's-my"Tulip`, String.raw`it'\''s-my"Tulip`],
  ['double quotes', 'my$"Tulip', String.raw`my\$\"Tulip`],
  ["bash's printf %q", 'my Tulip!(1)', String.raw`my\ Tulip\!\(1\)`],
  ['a shell that splits it into words', 'purple  monkey\tdish', 'purple monkey dish'],
  ['a shell that takes its quotes out', 'my"Tulip"garden', 'myTulipgarden'],
])('hides a secret that has been through %s', (_, secret, spelled) => {
  const report = { sites: [], leakSites: [], runs: [], processes: [{ command: `dump ${spelled} 400` }] };
  expect(maskReport(report, maskOf([secret])).processes[0].command).toBe('dump *** 400');
});

it('hides a secret in every text, wherever a length limit has cut it', () => {
  expect(JSON.stringify(masked(`use ${SECRET}`)).match(/use \*\*\*"/g)).toHaveLength(7);
  expect(masked(`use ${SECRET.slice(0, 8)}`).refusal.message).toBe('use ***');
  for (const limit of [200, 300, 500, 4096])
    for (let kept = 2; kept <= SECRET.length; kept++) {
      const text = '.'.repeat(limit - kept) + SECRET;
      const { sites, processes, refusal } = masked(limit === 300 ? text : text.slice(0, limit));
      expect({ 200: sites[0].function, 500: refusal.message }[limit] ?? processes[0].command).not.toContain('sw');
    }
});

it('makes every text storable', () => {
  expect(JSON.stringify(masked('a\0b\ud83d'))).not.toMatch(/\\u0000|\\ud83d/);
});
