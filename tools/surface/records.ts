import { readFileSync } from 'node:fs';
import { Manifest, problemStatus, runErrorCodes } from '@berthage/contracts';
import { openApiDocument, settingDefaults, Settings } from '@berthage/platform';
import { z } from 'zod';
import { buildProgram } from '../../apps/cli/src/program';
import { cliSurface } from './cli';
import { note, type Surface } from './compare';
import { type Schema, SchemaReader } from './json-schema';
import { type OpenApi, restSurface } from './rest';
import { pythonSurface } from './sdk-python';
import { typescriptSurface } from './sdk-typescript';

/** A committed file that says what users rely on. */
export interface SurfaceRecord {
  file: string;
  /** What the code would write there now. */
  text: string;
  read: (text: string) => Surface;
}

export function currentRecords(): SurfaceRecord[] {
  const { version } = JSON.parse(readFileSync('package.json', 'utf8')) as { version: string };
  const surfaces = {
    cli: cliSurface(buildProgram(version)),
    'sdk-typescript': typescriptSurface('dist/sdk'),
    'sdk-python': pythonSurface('dist/sdk-python/src'),
    names: otherNames(),
  };
  return [
    {
      file: 'docs/openapi.json',
      text: printed(openApiDocument(version), 3),
      read: (text) => restSurface(JSON.parse(text) as OpenApi),
    },
    ...Object.entries(surfaces).map(([name, surface]) => ({
      file: `test/compatibility/surface/${name}.json`,
      text: printed(surface, 1),
      read: (text: string) => JSON.parse(text) as Surface,
    })),
  ];
}

function otherNames(): Surface {
  const surface: Surface = {};
  new SchemaReader(surface).sent('berthage.yaml', z.toJSONSchema(Manifest, { io: 'input' }) as Schema);
  for (const [code, status] of Object.entries(problemStatus))
    note(surface, `error ${code}`, { offers: [`has the status ${status}`] });
  for (const code of runErrorCodes) note(surface, `run error ${code}`);
  // Reading the settings is what lists them.
  new Settings({ host: '127.0.0.1', port: 0, dataDir: '.', role: 'all', version: '' });
  for (const name of [...settingDefaults.keys()].sort()) note(surface, `setting ${name}`);
  return surface;
}

/** JSON with one line for each value at `depth`, so that a diff names the route or the flag that changed. */
function printed(root: object, depth: number): string {
  const print = (value: unknown, indent: string): string => {
    if (indent.length === 2 * depth || typeof value !== 'object' || value === null || Array.isArray(value))
      return JSON.stringify(value);
    const inner = `${indent}  `;
    const lines = Object.entries(value).map(([key, part]) => `${inner}${JSON.stringify(key)}: ${print(part, inner)}`);
    return `{\n${lines.join(',\n')}\n${indent}}`;
  };
  return `${print(root, '')}\n`;
}
