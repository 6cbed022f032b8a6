import { Lexer, parseDocument } from 'yaml';
import { z } from 'zod';
import { text } from './common';
import { describeFieldErrors, fieldErrors } from './field-errors';
import { decodeTextFile } from './text-file';

/** A manifest with every key and 100 install secrets has about 350. */
const MAX_TOKENS = 600;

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

/** Building a document costs far more than splitting it into tokens, above all when it is wrong. */
function hasTooManyTokens(yaml: string): boolean {
  let count = 0;
  for (const token of new Lexer().lex(yaml)) if (!/^[\s#]/.test(token) && ++count > MAX_TOKENS) return true;
  return false;
}

export function parseManifest(bytes: Uint8Array): ManifestResult {
  const source = decodeTextFile(bytes);
  if (source === undefined) return { error: 'is not UTF-8 or UTF-16 text' };
  const yaml = asTyped(source);
  if (hasTooManyTokens(yaml))
    return { error: `has more than the limit of ${MAX_TOKENS} YAML tokens. It needs only a few "key: value" lines` };
  // The failsafe schema keeps `project: 2024` and `command: true` as text.
  const document = parseDocument(yaml, { schema: 'failsafe', logLevel: 'error' });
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
