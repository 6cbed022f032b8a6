import { countOf, InputError } from '@berthage/contracts';
import { type Amount, type DecimalMark, mibPer, parseAmount } from './cells';
import { type PeakFile, type PeakOptions, quoted, someOf } from './pasted';
import { cellAt, isBlank, type Layout } from './table-layout';

const TOTAL = /^((grand |sub)?totals?|summe|gesamt)\s*:?$/i;
/** Labels of a summary row. They could also name a workflow, so they count only at the foot of the table. */
const FOOTER = /^(sum|average|avg|mean|median|max(imum)?|min(imum)?|count|p\d\d)\s*:?$/i;
const MARK_NAMES = { '.': 'point', ',': 'comma' } as const;

/**
 * Collects the peaks of one column. Whether `1,234` is about one or about a thousand is decided at the end, by the rest
 * of the column.
 */
export class PeakColumn {
  private readonly peaksMib: number[] = [];
  private readonly doubtful: Record<DecimalMark, number[]> = { '.': [], ',': [] };
  private firstDoubt: string | undefined;
  private readonly proofs = new Map<DecimalMark, string>();
  private readonly units = new Map<string, number | undefined>();
  private readonly footer: { row: readonly string[]; line: number; summary: string }[] = [];
  private readonly skipped = { blank: 0, summaries: [] as string[] };

  constructor(
    private readonly layout: Layout,
    private readonly options: PeakOptions,
  ) {
    if (options.decimal) this.proofs.set(options.decimal === 'point' ? '.' : ',', `--decimal is ${options.decimal}`);
  }

  add(row: readonly string[], line: number): void {
    const { column, header } = this.layout;
    const [first, cell] = [cellAt(row, 0), cellAt(row, column)];
    if (/^(```|[#$%❯] )/.test(first) || cell === header?.[column]) return;
    const label = column > 0 ? (row.find((text) => text.trim() !== '') ?? '').trim() : cellAt(row, 1);
    const summary = (): string => `${quoted(label)} in line ${line}`;
    if (TOTAL.test(label)) return void this.skipped.summaries.push(summary());
    if (FOOTER.test(label)) return void this.footer.push({ row, line, summary: summary() });
    if (!isBlank(cell)) for (const held of this.footer.splice(0)) this.take(held.row, held.line);
    this.take(row, line);
  }

  finish(): PeakFile {
    const { header, column, unitMib, delimiter } = this.layout;
    const [proved, contrary] = this.proofs;
    if (proved && contrary)
      throw new InputError(
        `${contrary[1]}, with a decimal ${MARK_NAMES[contrary[0]]}, but ${proved[1].replace('Line', 'line')}.`,
      );
    // Nothing has shown which mark is the decimal one. A point is taken for it, unless the cells are separated by
    // semicolons, as they are where commas are decimal, or unless that would put a peak of 1.125 MiB among peaks like
    // 950.
    const points = this.doubtful['.'];
    const isAmongWhole = points.length < this.peaksMib.length && points.some((at) => (this.peaksMib[at] ?? 0) < 1000);
    const isPoint = this.doubtful[','].length === 0 && (delimiter === ',' || (delimiter !== ';' && !isAmongWhole));
    const mark = proved?.[0] ?? (isPoint ? '.' : undefined);
    if (mark === undefined && this.firstDoubt !== undefined)
      throw new InputError(`${this.firstDoubt}, which can be read two ways. Pass --decimal point or --decimal comma.`);
    for (const at of this.doubtful[mark === ',' ? '.' : ','])
      this.peaksMib[at] = Number(((this.peaksMib[at] ?? 0) * 1000).toPrecision(15));

    const { blank } = this.skipped;
    const summaries = [...this.skipped.summaries, ...this.footer.map(({ summary }) => summary)];
    const isOverruled = unitMib !== undefined && (this.options.unitMib ?? unitMib) !== unitMib;
    const warnings = [
      blank > 0 && `Left out ${countOf(blank, 'row')} with no peak.`,
      summaries.length > 0 && `Left out what is not a run: ${someOf(summaries)}.`,
      isOverruled && `--unit was not used: the heading ${quoted(header?.[column] ?? '')} names another.`,
    ].filter((warning) => warning !== false);
    return { source: 'table', column: header?.[column], peaksMib: this.peaksMib, warnings };
  }

  private take(row: readonly string[], line: number): void {
    const { column, header, unitColumn, width, delimiter } = this.layout;
    const cell = cellAt(row, column);
    const amount = parseAmount(cell);
    if (isBlank(cell)) {
      if (row.some((text) => !isBlank(text.trim())) || /[a-z]/i.test(cell)) this.skipped.blank++;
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
