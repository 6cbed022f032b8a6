/** One figure, or one for each value of a label. Label values are words of the contracts, never a tenant's text. */
type Figures = number | { label: string; values: Iterable<readonly [string, number]> };

/** A metric in Prometheus's text format. A name that ends in `_total` is a counter. */
export function metric(name: string, help: string, figures: Figures): string {
  const samples =
    typeof figures === 'number'
      ? [`${name} ${figures}`]
      : [...figures.values].map(([value, figure]) => `${name}{${figures.label}=${JSON.stringify(value)}} ${figure}`);
  const type = name.endsWith('_total') ? 'counter' : 'gauge';
  return [`# HELP ${name} ${help}`, `# TYPE ${name} ${type}`, ...samples, ''].join('\n');
}

/** Every value is there from the start, at 0, so that `increase()` sees its first rise. */
export function by<Value extends string>(
  label: string,
  values: readonly Value[],
  figureOf: (value: Value) => number | undefined,
): Figures {
  return { label, values: values.map((value) => [value, figureOf(value) ?? 0] as const) };
}
