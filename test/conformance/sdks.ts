import { execFileSync } from 'node:child_process';
import { cpSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll } from 'vitest';

export const plan = { name: 'plan' };
export const page = { name: 'page', policy: 'unknown_outcome' };
export const after = { name: 'after' };
export const completed = (position, value) => ({ position, status: 'completed', result: JSON.stringify(value) });
export const notice = (token, code, declined = []) => ({ notices: [{ token, code, declined }] });

/** A folder in which programs can import either SDK. */
export function useSdkFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'berthage-conformance-'));
  cpSync('dist/sdk', join(folder, 'node_modules/@berthage/sdk'), { recursive: true });
  // A copy, beside which Python may keep its compiled files.
  cpSync('libs/sdk/python/src', join(folder, 'python'), { recursive: true });
  afterAll(() => rmSync(folder, { recursive: true }));
  return folder;
}

/** `python3` may be a version manager's script, which takes longer to start than Python does. */
const python = () => execFileSync('python3', ['-c', 'import sys; print(sys.executable)'], { encoding: 'utf8' }).trim();

/** How to start each SDK's agent that misuses memory. */
export function useMemoryAgents() {
  const cwd = useSdkFolder();
  cpSync('test/support/memory/agent.js', join(cwd, 'memory.mjs'));
  cpSync('test/support/memory/agent.py', join(cwd, 'memory.py'));
  return [
    { name: 'TypeScript', command: `"${process.execPath}" memory.mjs`, cwd },
    { name: 'Python', command: `"${python()}" memory.py`, cwd, env: { PYTHONPATH: join(cwd, 'python') } },
  ];
}

/** How to start the agent of each SDK: those of this repository, or the one that BERTHAGE_CONFORMANCE_COMMAND names. */
export function useSdks() {
  const folder = useSdkFolder();
  cpSync('test/conformance/agent.js', join(folder, 'agent.mjs'));
  const { BERTHAGE_CONFORMANCE_COMMAND: command } = process.env;
  return command
    ? [{ name: command, command, env: process.env }]
    : [
        { name: 'TypeScript', command: `"${process.execPath}" agent.mjs`, cwd: folder },
        {
          name: 'Python',
          command: `"${python()}" test/conformance/agent.py`,
          env: { PYTHONPATH: join(folder, 'python') },
        },
      ];
}
