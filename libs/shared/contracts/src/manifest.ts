import { parseDocument } from 'yaml';
import { z } from 'zod';
import { text } from './common';
import { describeFieldErrors, fieldErrors } from './field-errors';
import { decodeTextFile } from './text-file';

// A shell would take a pasted non-breaking space for part of a word.
const Command = z
  .string()
  .overwrite((typed) => typed.replaceAll('\u00a0', ' '))
  .trim()
  .pipe(text(4000));
const SecretNames = z
  .array(
    z
      .string()
      .trim()
      .regex(/^[A-Za-z_]\w*$/, 'must be the name of a secret'),
    'must be a list, such as [NPM_TOKEN]',
  )
  .max(100);

export const Manifest = z
  .strictObject({
    project: z
      .string()
      .trim()
      .regex(/^(prj_\w+|([a-z0-9-]+\/)?[a-z0-9-]+)$/, 'must be org/slug, a slug or an id, in lowercase')
      .optional(),
    command: Command,
    install: Command.optional(),
    installSecrets: SecretNames.optional(),
    bundle: z.string().trim().pipe(z.literal('workspace', 'can only be "workspace"')).optional(),
  })
  .refine(({ install, installSecrets }) => install !== undefined || !installSecrets?.length, {
    path: ['installSecrets'],
    error: 'has no use without install',
  });
export type Manifest = z.infer<typeof Manifest>;

export type ManifestResult = { manifest: Manifest; error?: undefined } | { manifest?: undefined; error: string };

/** Takes out what copying from a web page adds: code fences, and non-breaking spaces around a key. Lines keep their numbers. */
function asTyped(source: string): string {
  return source
    .replace(/\r\n?/g, '\n')
    .replace(/^```\w*\s*?$/gm, '')
    .replace(/^[\w \u00a0]*:[ \u00a0]*/gm, (key) => key.replaceAll('\u00a0', ' '));
}

export function parseManifest(bytes: Uint8Array): ManifestResult {
  const source = decodeTextFile(bytes);
  if (source === undefined) return { error: 'is not UTF-8 or UTF-16 text' };
  // The failsafe schema keeps `project: 2024` and `command: true` as text.
  const document = parseDocument(asTyped(source), { schema: 'failsafe', logLevel: 'error' });
  const [syntaxError] = document.errors;
  if (syntaxError) return { error: `is not valid YAML: ${syntaxError.message.replace(/:\n[^]*/, '')}` };

  let fields: unknown;
  try {
    fields = document.toJS({ maxAliasCount: 20 });
  } catch (error) {
    return { error: `is not valid YAML: ${(error as Error).message}` };
  }
  if (typeof fields !== 'object' || fields === null || Array.isArray(fields)) {
    return { error: 'must hold "key: value" lines, such as "command: node worker.js"' };
  }
  const result = Manifest.safeParse(fields);
  if (result.success) return { manifest: result.data };
  return { error: `is not valid: ${describeFieldErrors(fieldErrors(result.error, { isDeploy: true }))}` };
}
