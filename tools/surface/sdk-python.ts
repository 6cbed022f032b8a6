import { execFileSync } from 'node:child_process';
import type { Surface } from './compare';

export function pythonSurface(PYTHONPATH: string): Surface {
  const options = { env: { ...process.env, PYTHONPATH }, encoding: 'utf8' } as const;
  return JSON.parse(execFileSync('python3', ['-B', 'tools/surface/sdk_python.py'], options)) as Surface;
}
