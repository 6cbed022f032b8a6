import { stripVTControlCharacters } from 'node:util';
import { type Deployment, describeCode, formatSize } from '@berthage/contracts';
import { ago, fields, indent, plain, sections, status, table } from '../terminal/text';

export function workerCounts({ workers }: Deployment): string {
  const counts = Object.entries(workers).filter(([, count]) => count > 0);
  return counts.map(([state, count]) => `${count} ${state}`).join(', ') || 'none';
}

export function deploymentView(deployment: Deployment): string {
  const { id, environment, reason, size, source, workflows, error, notes } = deployment;
  const isLive = deployment.endedAt === null;
  return sections(
    fields({
      Deployment: `${id} (${reason}, ${ago(deployment.createdAt)})`,
      Environment: environment,
      Status: status(deployment.status) + (deployment.status === 'active' && !deployment.healthy ? ' (unhealthy)' : ''),
      'Waiting for': deployment.waitingFor,
      Size: formatSize(size),
      Workers: isLive && workerCounts(deployment),
      Workflows: workflows && plain(workflows.join(', ')),
      Artifact: deployment.artifactId,
      Commit: source?.commit && plain(`${source.commit.slice(0, 12)} ${source.message ?? ''}`),
      Note: plain(notes.join(' ')),
      Error: error && plain(error.message),
    }),
    error &&
      error.lastLogLines.length > 0 &&
      `The ${error.code === 'INSTALL_FAILED' ? 'install' : 'worker'}'s last lines:\n${indent(error.lastLogLines.map((line) => plain(stripVTControlCharacters(line))).join('\n'))}`,
  );
}

export function deploymentTable(deployments: readonly Deployment[]): string {
  if (deployments.length === 0) return 'No deployments. "berthage deploy" makes one.';
  return table(
    ['ID', 'ENVIRONMENT', 'STATUS', 'REASON', 'SIZE', 'CREATED', 'CODE'],
    deployments.map((one) => [
      one.id,
      one.environment,
      status(one.status),
      one.reason,
      formatSize(one.size),
      ago(one.createdAt),
      plain(describeCode(one).slice(0, 60).toWellFormed()),
    ]),
  );
}
