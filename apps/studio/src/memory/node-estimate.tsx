import {
  countOf,
  type Environment,
  type Estimate,
  formatResources,
  parseTypedCpu,
  parseTypedMemory,
} from '@berthage/contracts';
import { type ReactNode, useState } from 'react';
import { client } from '../api/client';
import { useMe } from '../shell/session';
import { Check, Field, Form, type Typed } from '../ui/form';
import { Notice } from '../ui/notice';
import { wordsFor } from '../ui/text';

export function NodeEstimate({ environments }: { environments: readonly Environment[] }): ReactNode {
  const [estimate, setEstimate] = useState<Estimate>();
  const workers = environments.flatMap(({ status, size, maxReplicas }) => {
    if (status !== 'running' || size === null) return [];
    const { cpuMillis, memoryMib, memoryRequestMib } = size;
    return { size: { cpuMillis, memoryMib, memoryRequestMib }, count: maxReplicas };
  });
  const send = (typed: Typed): Promise<Estimate> => {
    setEstimate(undefined);
    const node = {
      name: 'node',
      cpuMillis: typed.parsed('cpu', parseTypedCpu),
      memoryMib: typed.parsed('memory', parseTypedMemory),
    };
    const body = {
      nodeTypes: [node],
      workers: typed.has('all') ? undefined : workers,
      databases: typed.has('databases'),
    };
    return client.call('estimateCapacity', { body });
  };
  const [type] = estimate?.nodeTypes ?? [];
  return (
    <div className="card stack">
      <Form submit="Estimate" send={send} onDone={setEstimate} isRepeatable>
        <div className="halves">
          <Field label="Allocatable CPU of a node" name="cpu" defaultValue="7800m" />
          <Field label="Allocatable memory of a node" name="memory" defaultValue="30Gi" />
        </div>
        <Check name="databases" label="PostgreSQL and Redis run in the cluster" />
        {useMe().user.operator && <Check name="all" label="For the whole installation" />}
      </Form>
      {estimate && type && (
        <Notice tone={type.nodes === null ? 'warn' : 'plain'}>
          <p>
            <strong>
              {type.nodes === null
                ? type.reason
                : `${countOf(type.nodes, 'node')}, of which ${estimate.spareNodes} may be lost.`}
            </strong>{' '}
            The pods request {formatResources(estimate.requested)} in all;{' '}
            {type.limitedBy === 'cpu' ? 'CPU' : type.limitedBy} is the limit.
          </p>
          <ul>
            {estimate.pods.map(({ name, count, request, qosClass }, at) => (
              <li key={at}>
                {count} × {name}: {formatResources(request)}, {wordsFor(qosClass)}
              </li>
            ))}
          </ul>
        </Notice>
      )}
    </div>
  );
}
