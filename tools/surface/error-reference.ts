import { readFileSync } from 'node:fs';
import { problemStatus, runErrorCodes } from '@berthage/contracts';
import { markdownTable } from './markdown-table';

const SOURCE = 'libs/shared/contracts/src/error-codes.ts';

/** docs/reference/errors.md: each error code, with the comment that stands above it in the source. */
export function errorReference(): string {
  const source = readFileSync(SOURCE, 'utf8');
  const commentAbove = (declaration: string): string => {
    const comment = new RegExp(`/\\*\\* (.+?)\\.? \\*/\\n +${declaration}`).exec(source)?.[1];
    if (comment === undefined) throw new Error(`Say what ${declaration} means, in a /** comment */ in ${SOURCE}.`);
    return comment;
  };
  return `${[
    '# Errors',
    `<!-- \`npm run surface\` writes this page from ${SOURCE}. -->`,
    'A deployment has [errors of its own](../guides/deployments.md#when-a-deploy-fails).',
    '## Why a run failed',
    "This is the `code` of a run's `error`. [Retry or cancel runs](../guides/failed-runs.md) says how to go on.",
    markdownTable(
      ['Code', 'Meaning'],
      runErrorCodes.map((code) => [`\`${code}\``, commentAbove(`'${code}'`)]),
    ),
    '## Why a request was refused',
    'The answer is an RFC 9457 problem with `code`, `detail` and `requestId`. Where they apply, it also has `errors`, each with a\n' +
      '`field` and a `message`, and `fixes`, each with a `command` and a `description`.',
    markdownTable(
      ['Status', 'Code', 'Meaning'],
      Object.entries(problemStatus).map(([code, status]) => [String(status), `\`${code}\``, commentAbove(`${code}:`)]),
    ),
  ].join('\n\n')}\n`;
}
