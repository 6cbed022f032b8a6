import { expect, test } from 'vitest';
import { sdkCanGrow } from './sdk-can-grow';

const node = (folder, ...more) =>
  ['package.json', ...more].map((name) => `${folder}node_modules/@berthage/sdk/${name}`);
const python = (folder, ...more) => ['_serve.py', ...more].map((name) => `${folder}/berthage/${name}`);

test.each([
  ['the shipped SDKs', [...node('', 'can-grow'), ...python('.berthage/sdk', 'can-grow')], true],
  ['a copy of 0.1.0', node(''), false],
  ['a copy of 0.1.0 in a workspace', [...node('', 'can-grow'), ...node('apps/agent/')], false],
  ['an installed 0.1.0', [...node('', 'can-grow'), ...python('.venv/lib/python3.11/site-packages')], false],
  ['no SDK in sight', ['worker.js', 'can-grow'], false],
])('a bundle with %s', (_, paths, expected) => expect(sdkCanGrow(paths)).toBe(expected));
