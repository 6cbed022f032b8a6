import { InputError } from '@berthage/contracts';
import { CsvError, parse } from 'csv-parse';
import { linesOf, type PeakFile, type PeakOptions } from './pasted';
import { PeakColumn } from './peak-column';
import { CSV_OPTIONS, findLayout } from './table-layout';

const LINES_TO_LOOK_AT = 100;
const CHUNK_BYTES = 65_536;

/** Reads CSV or TSV a row at a time, so that it holds the file and one number for each row. */
export async function readTable(bytes: Uint8Array, head: string, options: PeakOptions): Promise<PeakFile> {
  const layout = findLayout(linesOf(head).slice(0, LINES_TO_LOOK_AT), options);
  const column = new PeakColumn(layout, options);
  const parser = parse({ ...CSV_OPTIONS, delimiter: layout.delimiter, max_record_size: 1_000_000 });
  let line = layout.firstLine + 1;
  const takeRows = (): void => {
    for (let row: string[] | null; (row = parser.read() as string[] | null) !== null;) {
      if (layout.header === undefined || line > layout.firstLine + 1) column.add(row, line);
      line += row.reduce((lines, cell) => lines + (cell.includes('\n') ? cell.split('\n').length - 1 : 0), 1);
    }
  };
  const ended = new Promise<Error | undefined>((resolve) => parser.once('error', resolve).once('finish', resolve));
  for (let at = startOfLine(bytes, layout.firstLine); at < bytes.length && !parser.errored; at += CHUNK_BYTES) {
    parser.write(bytes.subarray(at, at + CHUNK_BYTES));
    takeRows();
  }
  parser.end();
  const error = await ended;
  if (error instanceof CsvError) throw new InputError(`A quote that opens at or below line ${line} is never closed.`);
  if (error) throw error;
  takeRows();
  return column.finish();
}

/** Title rows are passed over unparsed, since they need not be CSV. */
function startOfLine(bytes: Uint8Array, line: number): number {
  const [lf, cr] = [10, 13];
  let at = 0;
  for (let passed = 0; passed < line; at++)
    if (bytes[at] === lf || (bytes[at] === cr && bytes[at + 1] !== lf)) passed++;
  return at;
}
