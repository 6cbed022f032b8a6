// test/cluster runs the real pip in a real container. This has the ways in which an index can differ.
import { execFile, execFileSync } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { OFFER_PIP } from '../../libs/runtimes/src/install-steps/pip';
import { loopbackServer } from '../support/loopback-server';
import { temporaryFolder } from './stand-ins';

const WHEEL = execFileSync('python3', [
  '-c',
  `import sys, zipfile
with zipfile.ZipFile(sys.stdout.buffer, "w") as wheel:
    wheel.writestr("pip/__init__.py", "")
    wheel.writestr("pip/__main__.py", "import sys; print('pip', *sys.argv[1:])")`,
]);
const link = (version, attributes = '', digest = '') =>
  `<a href="../../files/pip-${version}-py3-none-any.whl${digest}" ${attributes}>pip</a>`;

async function installWith(links, command) {
  const downloads = [];
  const url = await loopbackServer((request, response) => {
    if (request.headers.authorization !== `Basic ${btoa('user:p@ss')}`) return response.writeHead(401).end();
    if (request.url === '/simple/pip/') return response.end(links.join('\n'));
    downloads.push(request.url);
    response.end(WHEEL);
  });
  const HOME = temporaryFolder();
  const env = { HOME, PATH: process.env.PATH, PIP_INDEX_URL: `${url.replace('//', '//user:p%40ss@')}/simple/` };
  const script = `python3 -m venv --without-pip bare; PATH=$HOME/bare/bin:$PATH; ${OFFER_PIP}\n${command}`;
  const { stdout, stderr } = await promisify(execFile)('sh', ['-c', script], { cwd: HOME, env }).catch((end) => end);
  return { stdout, stderr, downloads };
}

test('a Python that has no pip gets the newest that it can run, once', async () => {
  const links = [
    link('9.0'),
    link('24.10', 'data-requires-python="&gt;=3.8"'),
    link('24.9'),
    link('25.0', 'data-yanked=""'),
    link('26.0b1'),
    link('99.0', 'data-requires-python="&gt;=3.99"'),
  ];
  const { stdout, stderr, downloads } = await installWith(links, 'python3 -m pip install a; "$pip-bin/pip3" check');
  expect([stdout, downloads]).toEqual(['pip install a\npip check\n', ['/files/pip-24.10-py3-none-any.whl']]);
  expect(stderr).toMatch(
    /^berthage: the image has no pip, so it is fetched from http:\/\/127[\d.:]+\/simple\/pip\/\n$/,
  );
});

test('a file that does not have its checksum is not run', async () => {
  expect(await installWith([link('24.0', '', '#sha256=00')], 'python3 -m pip install a')).toMatchObject({
    stdout: '',
    stderr: expect.stringContaining('berthage: pip could not be fetched: its file does not have the checksum'),
  });
});
