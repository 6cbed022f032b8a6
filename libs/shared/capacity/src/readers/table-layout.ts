import { InputError } from '@berthage/contracts';
import { parse } from 'csv-parse/sync';
import { mibPer, parseAmount, unitInHeading, wordsOf } from './cells';
import { type PeakOptions, quoted, someOf } from './pasted';

/** NUL stands for a table of one column, since no text holds it. */
const DELIMITERS = ['\t', ';', ',', '|', '\0'];
/** A heading to which `scoreOf` gives this much or more is taken to name the column of peaks. */
const TELLING = 2;

export const CSV_OPTIONS = { relax_column_count: true, relax_quotes: true, record_delimiter: ['\r\n', '\n', '\r'] };

/** Where the peaks are in a table. */
export interface Layout {
  delimiter: string;
  /** The line of the header, or of the first row if there is no header, counted from 0. */
  firstLine: number;
  header: string[] | undefined;
  column: number;
  /** How many cells the header or the first row has. */
  width: number;
  unitColumn: number | undefined;
  /** The unit that the heading names, or else a title above it. */
  unitMib: number | undefined;
}

export function cellAt(row: readonly string[], column: number): string {
  return (row[column] ?? '').trim().replace(/^["']\s*(.*?)\s*"?$/, '$1');
}

export function isBlank(cell: string): boolean {
  return /^(|:?[-–—]+:?|#?n\/?a|nan|null|none|<none>)$/i.test(cell);
}

/** Finds the delimiter, the header below any title rows, and the column, from the first lines of a file. */
export function findLayout(lines: readonly string[], options: PeakOptions): Layout {
  const delimiters = DELIMITERS.filter(
    (delimiter) => delimiter === '\0' || lines.some((line) => line.includes(delimiter)),
  );
  const tables = delimiters.map((delimiter) => ({
    delimiter,
    rows: joinQuoted(lines).map((line) => split(line, delimiter)),
  }));
  const headed = tables.flatMap(({ delimiter, rows }) =>
    headersIn(rows, options).map((found) => ({ ...found, delimiter })),
  );
  // A title can look like a header, but the header is nearer to the figures.
  const [best] = headed.sort(
    (a, b) => Number(b.isTelling) - Number(a.isTelling) || a.gap - b.gap || b.header.length - a.header.length,
  );
  if (best === undefined) return layoutWithoutHeader(tables, options);

  const { delimiter, firstLine, header, columns } = best;
  const [column = 0] = columns;
  if (columns.length > 1)
    throw new InputError(
      `Several columns could hold the peaks: ${someOf(columns.map((at) => quoted(header[at] ?? '')))}. Name one with --column.`,
    );
  const unitColumn = header.findIndex((heading) => /^units?$/i.test(heading));
  const titles = lines
    .slice(0, firstLine)
    .flatMap((line) => /(?:\(|\bin |\bunits?\W+)([a-z]{2,9})\b/i.exec(line)?.[1] ?? []);
  return {
    delimiter,
    firstLine,
    header,
    column,
    width: header.length,
    unitColumn: unitColumn === -1 ? undefined : unitColumn,
    unitMib:
      unitInHeading(header[column] ?? '') ??
      (options.unitMib === undefined ? unitInHeading(titles.join(' ')) : undefined),
  };
}

/** Puts a cell that is quoted over up to three lines back together. The lines that it took are left empty. */
function joinQuoted(lines: readonly string[]): string[] {
  const isOdd = (line: string): boolean => line.split('"').length % 2 === 0;
  const joined = [...lines];
  for (const [at, line] of joined.entries()) {
    const more = isOdd(line) && /(^|[\t;,|])"[^"]*$/.test(line) ? joined.slice(at + 1, at + 3).findIndex(isOdd) + 1 : 0;
    joined[at] = [line, ...joined.splice(at + 1, more, ...Array<string>(more).fill(''))].join(' ');
  }
  return joined;
}

function split(line: string, delimiter: string): string[] {
  if (/^\s*(```|sep=.\s*$)/i.test(line)) return [];
  try {
    const [row = []] = parse(line, { ...CSV_OPTIONS, delimiter });
    return delimiter !== '\0' && row.length < 2 ? [] : row.map((_, at) => cellAt(row, at));
  } catch {
    // The line leaves a quote open, so it is no row of this table.
    return [];
  }
}

function isAmount(cell: string): boolean {
  const amount = parseAmount(cell);
  return amount !== undefined && (amount.unit === '' || mibPer(amount.unit) !== undefined);
}

/** How strongly a heading says that its column holds peaks of memory. */
function scoreOf(heading: string): number {
  const words = wordsOf(heading).join(' ').toLowerCase();
  if (
    /\b(cpu|limits?|requests?|ceiling|swap|disk|transcript|id|date|time|at|percent|pct)\b/.test(words) ||
    heading.includes('%')
  )
    return 0;
  if (/^peaks?$/.test(words)) return 5;
  const isMemory = /\b(mem|memory|ram|(max)?rss|working ?set)\b/.test(words) || unitInHeading(heading) !== undefined;
  const isPeak = /\b(peaks?|max(imum|rss)?|highest|hwm)\b/.test(words);
  return (isMemory ? 3 : 0) + (isPeak ? 2 : 0) + (/\b(value|usage|used|mem|memory)\b/.test(words) ? 1 : 0);
}

interface Header {
  firstLine: number;
  header: string[];
  /** The columns that are equally likely to hold the peaks. */
  columns: number[];
  /** Whether a heading says that its column holds peaks. */
  isTelling: boolean;
  /** How many rows with text lie between it and the first figure. */
  gap: number;
}

/** The rows that could be the header: those with text above a column of numbers. */
function headersIn(rows: readonly string[][], { column: wanted }: PeakOptions): Header[] {
  return rows.flatMap((header, firstLine) => {
    const above = rows.slice(0, firstLine);
    const isRepeat = above.some((row) => row.join() === header.join());
    if (isRepeat || header.every(isBlank)) return [];
    const below = rows.slice(firstLine + 1).filter((row) => !row.every(isBlank));
    const gapOf = (at: number): number => below.findIndex((row) => isAmount(row[at] ?? ''));
    const numeric = header.flatMap((heading, at) =>
      heading !== '' && !parseAmount(heading) && gapOf(at) !== -1 ? at : [],
    );
    const score = (at: number): number => {
      const heading = header[at] ?? '';
      if (wanted !== undefined)
        return [heading.toLowerCase(), String(at + 1)].includes(wanted.trim().toLowerCase()) ? TELLING : 0;
      return scoreOf(heading) + (below.some((row) => mibPer(parseAmount(row[at] ?? '')?.unit ?? '')) ? 0.5 : 0);
    };
    const top = Math.max(0, ...numeric.map(score));
    const columns = numeric.filter((at) => score(at) === top);
    const found = { firstLine, header, columns, isTelling: top >= TELLING, gap: Math.min(...columns.map(gapOf)) };
    if (found.isTelling) return found;

    // With no telling heading, only a row right above the first figures is a header.
    const isAmongFigures = above.some(
      (row) => row.length === header.length && columns.some((at) => isAmount(row[at] ?? '')),
    );
    if (wanted !== undefined || found.gap !== 0 || isAmongFigures || header.some((cell) => parseAmount(cell)))
      return [];
    // If a heading promises peaks but its column has none, that is an error to report, and no reason to read another
    // column.
    const promised = header.findIndex((heading) => scoreOf(heading) >= TELLING);
    return promised === -1 ? found : { ...found, columns: [promised] };
  });
}

function layoutWithoutHeader(tables: readonly { delimiter: string; rows: string[][] }[], options: PeakOptions): Layout {
  const { column: wanted, decimal } = options;
  if (wanted !== undefined && !/^[1-9]\d*$/.test(wanted))
    throw new InputError(`It has no column ${quoted(wanted)} with numbers in it.`);
  const single = tables.at(-1)?.rows ?? [];
  const mayBeOneColumn = single.every(([cell = '']) => !cell.includes(',') || isAmount(cell) || !/\d,|,\d/.test(cell));

  for (const { delimiter, rows } of tables) {
    const firstLine = rows.findIndex((row) => row.some(isAmount));
    const row = rows[firstLine];
    const hasBareRows = single.some(([cell = '']) => isAmount(cell) && !cell.includes(','));
    if (row === undefined || (delimiter === ',' && mayBeOneColumn && (decimal !== undefined || hasBareRows))) continue;
    const numeric = row.flatMap((cell, at) => (isAmount(cell) ? at : []));
    const withUnit = numeric.filter((at) => parseAmount(row[at] ?? '')?.unit);
    const [column = 0, ...others] =
      wanted === undefined ? (withUnit.length > 0 ? withUnit : numeric) : [Number(wanted) - 1];
    if (others.length > 0) {
      const orOne =
        delimiter === ',' && mayBeOneColumn ? ', or pass --decimal if the commas are part of the numbers' : '';
      throw new InputError(
        `It has no header, and several columns of numbers. Give the one with the peaks as --column 2, say${orOne}.`,
      );
    }
    return {
      delimiter,
      firstLine,
      header: undefined,
      column,
      width: row.length,
      unitColumn: undefined,
      unitMib: undefined,
    };
  }
  throw new InputError(
    'It holds no peaks. Give a CSV or TSV file, the output of "kubectl top pod", or a Prometheus result.',
  );
}
