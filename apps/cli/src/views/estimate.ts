import {
  countOf,
  cpuQuantity,
  type Estimate,
  formatCost,
  formatResources,
  memoryQuantity,
  type Oversell,
  type Resources,
} from '@berthage/contracts';
import { fields, plain, sections, table } from '../terminal/text';

const QOS = { guaranteed: 'Guaranteed', burstable: 'Burstable', best_effort: 'BestEffort' };

function figures(resources: Resources | null): string {
  return resources ? `${cpuQuantity(resources.cpuMillis)}/${memoryQuantity(resources.memoryMib)}` : '';
}

function oversold(oversell: Oversell): string {
  const times = (ratio: number | null): string => (ratio === null ? 'no room in' : `${ratio} ×`);
  return oversell ? `${times(oversell.cpu)} CPU, ${times(oversell.memory)} memory` : '';
}

export function estimateView({
  pods,
  requested,
  grantedQuota,
  spareNodes,
  nodeTypes,
  best,
  cluster,
}: Estimate): string {
  const isPriced = nodeTypes.some(({ costMicrosPerHour }) => costMicrosPerHour !== null);
  const types = nodeTypes.map(({ name, nodes, leastNodes, limitedBy, costMicrosPerHour, oversell }) => [
    plain(name),
    nodes === null ? 'none will do' : `${nodes}${leastNodes === nodes ? '' : ` (perhaps ${leastNodes ?? ''})`}`,
    limitedBy,
    ...(isPriced ? [costMicrosPerHour === null ? '' : formatCost(costMicrosPerHour)] : []),
    oversold(oversell),
  ]);
  const loss = `${countOf(spareNodes, 'node')} lost`;
  const verdict = cluster?.fitsAfterLoss
    ? `enough${spareNodes > 0 ? `, also with ${loss}` : ''}`
    : cluster?.fits
      ? `enough, but not with ${loss}`
      : 'not enough';
  return sections(
    table(
      ['POD', 'COUNT', 'REQUEST', 'LIMIT', 'QOS'],
      pods.map((pod) => [
        plain(pod.name),
        String(pod.count),
        figures(pod.request),
        figures(pod.limit),
        QOS[pod.qosClass],
      ]),
    ),
    table(
      [
        'NODE TYPE',
        'NODES',
        'LIMITED BY',
        ...(isPriced ? ['COST AN HOUR'] : []),
        grantedQuota ? 'QUOTA OVER ROOM' : '',
      ],
      types,
    ),
    nodeTypes.flatMap(({ name, reason }) => (reason === null ? [] : plain(`On ${name}, ${reason}.`))).join('\n'),
    fields({
      Requested: formatResources(requested),
      'Spare nodes': `${spareNodes}, included above`,
      Best: nodeTypes.length > 1 && best && plain(best),
      Cluster: cluster && `${countOf(cluster.nodes, 'node')}: ${verdict}`,
      'Granted quota':
        grantedQuota &&
        formatResources(grantedQuota) + (cluster ? `; over the cluster's room, ${oversold(cluster.oversell)}` : ''),
    }),
  );
}
