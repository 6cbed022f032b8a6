import {
  type CatalogueSize,
  countOf,
  formatCpu,
  formatMemory,
  formatResources,
  formatSize,
  type Quota,
  setupDifferences,
  type SetupReport,
  type SizeChangeReport,
  type SizeSettings,
  type SizeSource,
} from '@berthage/contracts';
import { paint, plain, sections, table } from '../terminal/text';

const SET_ON: Record<SizeSource, string> = {
  environment: 'environment',
  project: 'project',
  last_deployed: 'last deployment',
  default: 'installation default',
};
const RETIRED = 'no longer offered';

function inBrackets(...notes: (string | false | null)[]): string {
  return notes.some(Boolean) ? `(${notes.filter(Boolean).join('; ')})` : '';
}

export function catalogueTable(sizes: readonly CatalogueSize[]): string {
  return table(
    ['NAME', 'SIZE', 'VCPU', 'MEMORY', ''],
    sizes.map((size) => [
      size.name,
      plain(size.label),
      String(size.cpuMillis / 1000),
      formatMemory(size.memoryMib),
      inBrackets(
        size.default && 'default',
        !size.offered && RETIRED,
        size.memoryRequestMib < size.memoryMib && `requests ${formatMemory(size.memoryRequestMib)}`,
      ),
    ]),
  );
}

export function settingsView(settings: SizeSettings): string {
  const rows = settings.environments.map(({ name, hosting, size, source, deployedSize }) => {
    if (size === null || source === null)
      return [name, hosting === 'customer' ? 'Customer-hosted' : 'Serverless', '', ''];
    const differs = deployedSize && formatResources(deployedSize) !== formatResources(size);
    const notes = inBrackets(
      size.name !== null && !size.offered && RETIRED,
      differs && `runs at ${formatResources(deployedSize)} until the next deploy`,
    );
    return [name, formatSize(size), SET_ON[source], notes];
  });
  const projectDefault = settings.default
    ? formatSize(settings.default) + (settings.default.offered ? '' : `, ${RETIRED}`)
    : 'not set';
  return sections(`Project default: ${projectDefault}`, table(['ENVIRONMENT', 'SIZE', 'SET ON', ''], rows));
}

export function setupView(report: SetupReport): string {
  const rows = setupDifferences(report.from, report.to);
  if (rows.length === 0) return 'Nothing to change.';
  return sections(
    table(['', 'FROM', 'TO'], rows),
    report.changes.some(({ replacesWorkers }) => replacesWorkers) && 'The workers are replaced, one at a time.',
    effectsView(report),
  );
}

export function previewView(report: SizeChangeReport): string {
  const rows = report.changes.map((change) => [
    change.environment,
    formatSize(change.from),
    formatSize(change.to),
    change.replacesWorkers ? 'replaced, one at a time' : 'none replaced',
  ]);
  return sections(
    rows.length > 0
      ? table(['ENVIRONMENT', 'FROM', 'TO', 'WORKERS'], rows)
      : 'No environment follows the project default: each has a size of its own.',
    effectsView(report),
  );
}

function effectsView({ changes, quota, unsafeCalls, peaksAbove }: SizeChangeReport): string {
  const warnings = [
    ...changes.flatMap(({ cannotStart }) => (cannotStart === undefined ? [] : plain(cannotStart))),
    ...unsafeCalls.map(
      ({ environment, tool, count }) =>
        `${environment} has ${countOf(count, 'call')} to ${plain(tool)} in flight, not safe to repeat. Its worker waits up to the long grace.`,
    ),
    ...peaksAbove.map(
      ({ environment, workflow, runs, peakMemoryMib }) =>
        `${countOf(runs, 'recent run')} of ${plain(workflow)} in ${environment} reached ${formatMemory(peakMemoryMib)}, which would not fit.`,
    ),
  ];
  return sections(
    table(
      [],
      [
        ['Quota', formatResources(quota.limit)],
        ['Used now', formatResources(quota.before)],
        ['Used after', formatResources(quota.after)],
      ],
    ),
    warnings.map((warning) => `${paint('yellow', 'Warning:')} ${warning}`).join('\n'),
  );
}

export function quotaView({ limit, used, source, environments }: Quota): string {
  const rows = environments.map((one) => [
    one.name,
    one.size ? `${one.countedWorkers} × ${one.size.name ?? 'custom'}` : 'nothing',
    formatCpu(one.used.cpuMillis),
    formatMemory(one.used.memoryMib),
  ]);
  return sections(
    table(
      ['ENVIRONMENT', 'COUNTS AS', 'CPU', 'MEMORY'],
      [
        ...rows,
        ['Used', '', formatCpu(used.cpuMillis), formatMemory(used.memoryMib)],
        [
          'Quota',
          source === 'plan' ? 'from the plan' : 'set by an operator',
          formatCpu(limit.cpuMillis),
          formatMemory(limit.memoryMib),
        ],
      ],
    ),
    'A running managed environment counts its most workers, and one more for rolling updates. A worker that has grown adds the difference while it lasts.',
  );
}
