import { InputError } from '@berthage/contracts';
import { maxOf } from '../peaks';
import { SNAPSHOT_WARNING } from './kubectl-top';
import { fieldOf, listOf, MIB, type PeakFile, type PeakOptions, quoted, someOf } from './pasted';

interface Series {
  labels: Partial<Record<string, string>>;
  /** The highest value of the series. NaN if it has none. */
  highest: number;
}

/** Each series gives one peak, its highest value. Series that repeat another's memory are dropped, and named. */
export function readPrometheus(json: unknown, { unitMib, container }: PeakOptions): PeakFile {
  if (fieldOf(json, 'status') === 'error')
    throw new InputError(`Prometheus answered with an error: ${String(fieldOf(json, 'error')).slice(0, 500)}`);
  const result = Array.isArray(json) ? json : (fieldOf(json, 'data', 'result') ?? fieldOf(json, 'result'));
  if (!Array.isArray(result) || result.some((one) => !fieldOf(one, 'metric')))
    throw new InputError('It is JSON, but not the vector or matrix that a Prometheus query answers with.');
  if (result.length === 0) throw new InputError('The query matched no series.');

  let series = result.map(toSeries);
  const metrics = [...new Set(series.flatMap(({ labels }) => labels.__name__ ?? []))];
  if (metrics.length > 1) throw new InputError(`It mixes the metrics ${someOf(metrics)}. Query one of them.`);
  const warnings: string[] = [];
  const drop = (why: string, isDropped: (one: Series) => boolean): void => {
    const names = series.filter(isDropped).map(nameOf);
    if (names.length > 0) warnings.push(`Dropped ${why}: ${someOf(names)}.`);
    series = series.filter((one) => !isDropped(one));
  };

  drop('series with no value', ({ highest }) => Number.isNaN(highest));
  drop('pause containers', (one) => containerOf(one) === 'POD' || /(^|\/)pause[:@-]/.test(one.labels.image ?? ''));
  const hasPods = series.some(podOf);
  drop('series of no pod', (one) => hasPods && !podOf(one));
  const podsWithContainers = new Set(series.filter(containerOf).map(podOf));
  drop('pod totals', (one) => !containerOf(one) && podsWithContainers.has(podOf(one)));
  const scrapes = new Map(
    series.toSorted((a, b) => a.highest - b.highest).map((one) => [subjectOf(one), scrapeOf(one)]),
  );
  drop('copies from a second job', (one) => hasPods && scrapes.get(subjectOf(one)) !== scrapeOf(one));

  const containers = [...new Set(series.flatMap((one) => containerOf(one) ?? []))];
  if (container !== undefined) {
    series = series.filter((one) => containerOf(one) === container);
    if (series.length === 0)
      throw new InputError(`It has no container ${quoted(container)}. It has ${someOf(containers) || 'none'}.`);
  } else if (containers.length > 1) {
    warnings.push(`It mixes the containers ${someOf(containers)}. --container picks one.`);
  }
  if (series.length === 0) throw new InputError(`No series is left. ${warnings.join(' ')}`);
  if (unitMib === undefined && series.every(({ highest }) => highest < MIB))
    throw new InputError('No value is as much as 1Mi in bytes. If the query divides them, say by what with --unit.');

  // A function such as max_over_time takes the metric's name away.
  if (metrics.length > 0 && result.every((one) => fieldOf(one, 'value'))) warnings.push(SNAPSHOT_WARNING);
  if (metrics[0]?.endsWith('usage_bytes'))
    warnings.push(`${metrics[0]} includes page cache, so it overstates the working set.`);
  return { source: 'prometheus', peaksMib: series.map(({ highest }) => highest * (unitMib ?? 1 / MIB)), warnings };
}

function toSeries(one: unknown): Series {
  const labels = Object.entries(fieldOf(one, 'metric') as object).map(
    ([name, value]) => [name, String(value)] as const,
  );
  const values = listOf(fieldOf(one, 'values') ?? [fieldOf(one, 'value')])
    .map((sample) => parseFloat(listOf(sample)[1] as string))
    .filter((value) => Number.isFinite(value) && value >= 0);
  return { labels: Object.fromEntries(labels), highest: values.length > 0 ? maxOf(values, (value) => value) : NaN };
}

function containerOf({ labels }: Series): string | undefined {
  return labels.container || labels.container_name || undefined;
}

function podOf({ labels }: Series): string | undefined {
  const pod = labels.pod || labels.pod_name;
  return pod ? [labels.namespace, pod].filter(Boolean).join('/') : undefined;
}

function subjectOf(one: Series): string {
  return [one.labels.cluster, podOf(one), containerOf(one)].filter(Boolean).join('/');
}

/**
 * Identifies the scrape that a series came from. A container that restarted has several series in one scrape, and each
 * is a peak of its own.
 */
function scrapeOf({ labels }: Series): string {
  return [labels.job, labels.service, labels.metrics_path, labels.prometheus_replica].join();
}

function nameOf(one: Series): string {
  const name = subjectOf(one) || (one.labels.id ?? one.labels.instance ?? '{}');
  return one.labels.job ? `${name} (job ${one.labels.job})` : name;
}
