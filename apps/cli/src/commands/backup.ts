import { createWriteStream, existsSync, lstatSync, openSync, renameSync, rmSync, statSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { Readable, Writable } from 'node:stream';
import type { BackupReport } from '@berthage/server';
import type { Command } from 'commander';
import { act, type Context } from '../context';
import { Failure, UsageFailure } from '../failure';
import { type LocalOptions, onThisHost, withDataDir } from '../local';
import { plain } from '../terminal/text';

export function addBackupCommands(program: Command, version: string): void {
  withDataDir(program.command('backup'))
    .description('write a snapshot of the database at DATABASE_URL, or else of the embedded one')
    .argument('<file>', '- is standard output')
    .option('--force', 'replace the file if it exists')
    .action(
      act(async (context, file: string, options: LocalOptions & { force?: boolean }) => {
        const write = (to: Writable): Promise<BackupReport> =>
          onThisHost(options, version, (server, host) => server.backUp(host, to));
        if (file !== '-') return show(context, await replaceFile(file, options.force, write), `Wrote ${file}`);
        const { stdout } = context.invocation.io;
        if (stdout.isTTY || context.isJson)
          throw new UsageFailure('"backup -" needs standard output to itself: redirect it, and leave out --json.');
        context.console.error(describe(await write(stdout), 'Wrote the backup'));
      }),
    );

  withDataDir(program.command('restore'))
    .description('fill the empty database at DATABASE_URL, or else a new embedded one, from a backup')
    .argument('<file>', '- is standard input')
    .option('--dry-run', 'only check that the backup is whole, and that this version can read it')
    .action(
      act(async (context, file: string, options: LocalOptions & { dryRun?: boolean }) => {
        const from = file === '-' ? context.invocation.io.stdin : await openBackup(file);
        const report = await onThisHost(options, version, (server, host) =>
          options.dryRun ? server.checkBackup(from) : server.restore(host, from),
        ).finally(() => from.destroy());
        show(context, report, options.dryRun ? 'The backup is whole' : 'Restored');
      }),
    );
}

/**
 * Writes a file that gets its name only once it is whole and on disk, so that a failure leaves an earlier backup as it
 * was.
 */
async function replaceFile<Result>(
  file: string,
  mayReplace: boolean | undefined,
  write: (to: Writable) => Promise<Result>,
): Promise<Result> {
  const existing = lstatSync(file, { throwIfNoEntry: false });
  if (existing && !existing.isFile())
    throw new UsageFailure(`${file} is not a plain file. For a pipe, pass - instead.`);
  if (existing && !mayReplace) throw new Failure(`${file} exists. Choose another name, or pass --force.`);
  const draft = `${file}.${process.pid}.partial`;
  if (!existsSync(dirname(file))) throw new UsageFailure(`There is no folder ${dirname(file)}.`);
  const fd = openSync(draft, 'wx', 0o600);
  for (const signal of ['SIGINT', 'SIGTERM']) {
    process.once(signal, () => {
      rmSync(draft, { force: true });
      process.kill(process.pid, signal);
    });
  }
  try {
    const result = await write(createWriteStream(draft, { fd, flush: true }));
    renameSync(draft, file);
    return result;
  } finally {
    rmSync(draft, { force: true });
  }
}

async function openBackup(file: string): Promise<Readable> {
  try {
    if (statSync(file).isDirectory()) throw new Error('it is a folder');
    return (await open(file)).createReadStream();
  } catch (error) {
    throw new UsageFailure(`Cannot read ${file}: ${(error as Error).message}`);
  }
}

function describe({ tables, rows, createdAt, version, notes }: BackupReport, done: string): string {
  const lines = [`${done}: ${rows} records in ${tables} tables, as of ${createdAt} (Berthage ${version}).`, ...notes];
  return lines.map((line) => plain(line)).join('\n');
}

function show(context: Context, report: BackupReport, done: string): void {
  context.print({ body: report, text: JSON.stringify(report) }, () => describe(report, done));
}
