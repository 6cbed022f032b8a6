import { countOf, InputError } from '@berthage/contracts';
import { CsvError, parse } from 'csv-parse';
import { type Amount, type DecimalMark, mibPer, parseAmount } from './cells';
import { linesOf, type PeakFile, type PeakOptions, quoted, someOf } from './pasted';
import { cellAt, CSV_OPTIONS, findLayout, isBlank, type Layout } from './table-layout';

const LINES_TO_LOOK_AT = 100;
const CHUNK_BYTES = 65_536;
const SUMMARY =
  /^((grand |sub)?totals?|sum(me)?|gesamt|average|avg|mean|median|max(imum)?|min(imum)?|count|p\d\d)\s*:?$/i;
const MARK_NAMES = { '.': 'point', ',': 'comma' } as const;

/** Reads CSV or TSV a row at a time, so that it holds the file and one number for each row. */
export async function readTable(
  bytes: Uint8Array,
  encoding: 'utf8' | 'latin1',
  head: string,
  options: PeakOptions,
): Promise<PeakFile> {
  const layout = findLayout(linesOf(head).slice(0, LINES_TO_LOOK_AT), options);
  const column = new PeakColumn(layout, options);
  const parser = parse({ ...CSV_OPTIONS, delimiter: layout.delimiter, encoding, max_record_size: 1_000_000 });
  let line = layout.firstLine + 1;
  const takeRows = (): void => {
    for (let row: string[] | null; (row = parser.read() as string[] | null) !== null;) {
      column.add(row, line);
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

/** Whether `1,234` is about one or about a thousand is settled last, by the rest of the column. */
class PeakColumn {
  private readonly peaksMib: number[] = [];
  private readonly doubtful: Record<DecimalMark, number[]> = { '.': [], ',': [] };
  private firstDoubt: string | undefined;
  private readonly proofs = new Map<DecimalMark, string>();
  private readonly units = new Map<string, number | undefined>();
  private readonly skipped = { blank: 0, summaries: [] as string[] };

  constructor(
    private readonly layout: Layout,
    private readonly options: PeakOptions,
  ) {
    if (options.decimal) this.proofs.set(options.decimal === 'point' ? '.' : ',', `--decimal is ${options.decimal}`);
  }

  add(row: readonly string[], line: number): void {
    const { column, header, unitColumn, width, delimiter } = this.layout;
    const cell = cellAt(row, column);
    const amount = parseAmount(cell);
    const first = cellAt(row, 0);
    if (amount === undefined && (cell === header?.[column] || (/^(#|```|[$%❯] )/.test(first) && !cell.startsWith('#'))))
      return;
    if (first.startsWith('# ')) return;
    const label = column > 0 ? (row.find((text) => text.trim() !== '') ?? '').trim() : cellAt(row, 1);
    if (SUMMARY.test(label)) return void this.skipped.summaries.push(`${quoted(label)} in line ${line}`);
    if (isBlank(cell)) {
      if (row.filter((text) => !isBlank(text.trim())).length > 0 || /[a-z]/i.test(cell)) this.skipped.blank++;
      return;
    }

    const where = (): string => `Line ${line} has ${quoted(cell)}`;
    if (amount === undefined) throw new InputError(`${where()}, which is not an amount of memory.`);
    if (delimiter === ',' && row.length > width && row.slice(width).some((text) => text.trim() !== ''))
      throw new InputError(
        `Line ${line} has more cells than the ${header ? 'header' : 'first row'}. Quote numbers that hold a comma.`,
      );
    const unit = amount.unit || (unitColumn === undefined ? '' : cellAt(row, unitColumn));
    this.push(amount, this.mibPerUnit(unit, where), where);
  }

  finish(): PeakFile {
    const { header, column, unitMib, delimiter } = this.layout;
    const [proved, contrary] = this.proofs;
    if (proved && contrary)
      throw new InputError(
        `${contrary[1]}, with a decimal ${MARK_NAMES[contrary[0]]}, but ${proved[1].replace('Line', 'line')}.`,
      );
    // Only where commas are decimal marks do spreadsheets separate cells with semicolons, and thousands with points.
    const mark = proved?.[0] ?? (this.doubtful[','].length === 0 && delimiter !== ';' ? '.' : undefined);
    if (mark === undefined && this.firstDoubt !== undefined)
      throw new InputError(`${this.firstDoubt}, which can be read two ways. Pass --decimal point or --decimal comma.`);
    for (const at of this.doubtful[mark === ',' ? '.' : ','])
      this.peaksMib[at] = Number(((this.peaksMib[at] ?? 0) * 1000).toPrecision(15));

    const { blank, summaries } = this.skipped;
    const isOverruled = unitMib !== undefined && (this.options.unitMib ?? unitMib) !== unitMib;
    const warnings = [
      blank > 0 && `Left out ${countOf(blank, 'row')} with no peak.`,
      summaries.length > 0 && `Left out what is not a run: ${someOf(summaries)}.`,
      isOverruled && `--unit was not used: the heading ${quoted(header?.[column] ?? '')} names another.`,
    ].filter((warning) => warning !== false);
    return { source: 'table', peaksMib: this.peaksMib, warnings };
  }

  private push({ value, proves, doubtful }: Amount, unitMib: number, where: () => string): void {
    if (proves && !this.proofs.has(proves)) this.proofs.set(proves, where());
    if (doubtful) {
      this.firstDoubt ??= where();
      this.doubtful[doubtful].push(this.peaksMib.length);
    }
    this.peaksMib.push(value * unitMib);
  }

  private mibPerUnit(unit: string, where: () => string): number {
    if (!this.units.has(unit))
      this.units.set(unit, unit === '' ? (this.layout.unitMib ?? this.options.unitMib) : mibPer(unit));
    const mib = this.units.get(unit);
    if (mib !== undefined) return mib;
    if (unit === '')
      throw new InputError(
        `${where()}, and no unit is given anywhere. Pass --unit, such as --unit Mi or --unit bytes.`,
      );
    throw new InputError(
      `${where()}, and ${quoted(unit)} is not a unit of memory.${unit === 'm' ? ' Did you mean Mi?' : ''}`,
    );
  }
}
