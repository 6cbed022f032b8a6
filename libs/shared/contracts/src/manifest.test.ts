import { expect, test } from 'vitest';
import { parseManifest } from './manifest';
import { replacingItsShell } from './shell';

const CLEAN = 'project: default/agent\ncommand: node worker.js\n';

test.each([
  ['a byte-order mark and Windows line ends', Buffer.from(`\ufeff${CLEAN.replaceAll('\n', '\r\n')}`)],
  ['old Mac line ends', Buffer.from(CLEAN.replaceAll('\n', '\r'))],
  ['UTF-16', Buffer.from(`\ufeff${CLEAN}`, 'utf16le')],
  ['big-endian UTF-16', Buffer.from(`\ufeff${CLEAN}`, 'utf16le').swap16()],
  [
    'comments, quotes and a document marker',
    Buffer.from('---\n# mine\n\nproject: "default/agent"  \ncommand: \'node worker.js\' # starts it'),
  ],
  ['a code fence and non-breaking spaces', Buffer.from(`\`\`\`yaml\n${CLEAN.replaceAll(': ', ':\u00a0')}\`\`\`\n`)],
  ['blank lines and a title', Buffer.from(`# Incident agent\n\n${CLEAN.replace('\n', '\n \n\n')}\n`)],
  ['a folded command', Buffer.from('project: default/agent\ncommand: >\n  node\n  worker.js\n')],
])('a manifest with %s reads like a clean one', (_, bytes) => {
  expect(parseManifest(bytes)).toEqual({ manifest: { project: 'default/agent', command: 'node worker.js' } });
});

test('a project that looks like a number is still a name', () => {
  expect(parseManifest(Buffer.from('project: 2024\ncommand: x')).manifest.project).toBe('2024');
});

test.each([
  ['', /"key: value" lines/],
  ['Command: a', /Command: is not a known field/],
  ['command: a\nproject: Acme/Agent', /project: must be .* in lowercase/],
  ['command:', /command: must not be empty/],
  ['project: a', /command: is required/],
  ['command: a\ncommand: b', /unique at line 2/],
  ['command: a\ncomand: b', /comand: is not a known field/],
  ['command: a\nworker_size: micro', /worker_size: .*worker-size set/],
  ['command: a\ninstallSecrets: [NPM_TOKEN]', /installSecrets: has no use without install/],
  ['command: a\ninstall: b\ninstallSecrets: NPM_TOKEN', /installSecrets: must be a list/],
  ['command: *nothing', /is not valid YAML/],
  ['command: caf\xe9', /is not UTF-8/],
])('%j is refused with the cause', (text, message) => {
  expect(parseManifest(Buffer.from(text, 'latin1')).error).toMatch(message);
});

test.each([
  ['node worker.js', 'exec '],
  ['./start', 'exec '],
  ['./prepare\nnode worker.js', ''],
  ['./prepare && node worker.js', ''],
  ['eval "$START"', ''],
])('the command %j gets %j in front', (command, prefix) => {
  expect(replacingItsShell(command)).toBe(prefix + command);
});
