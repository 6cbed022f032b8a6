import { formatCpu, formatMemory } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Page } from '../ui/page';
import { PagedTable } from '../ui/table';
import { EditSize, NewSize } from './size-actions';

const MICROS = 1_000_000;

export function CataloguePage(): ReactNode {
  return (
    <Page title="Sizes" lead="An edit changes no running worker: the next deploy picks it up." actions={<NewSize />}>
      <PagedTable
        label="Sizes"
        list="listSizes"
        request={{}}
        keyOf={({ name }) => name}
        empty="There are no sizes."
        columns={[
          {
            title: 'Size',
            cell: (size) => (
              <>
                {size.label} {size.default && <span className="badge plain">default</span>}{' '}
                {!size.offered && <span className="badge warn">retired</span>}
                <small>{size.name}</small>
              </>
            ),
          },
          { title: 'CPU', cell: ({ cpuMillis }) => formatCpu(cpuMillis) },
          { title: 'Memory', cell: ({ memoryMib }) => formatMemory(memoryMib) },
          { title: 'Request', kind: 'extra', cell: ({ memoryRequestMib }) => formatMemory(memoryRequestMib) },
          {
            title: 'Price an hour',
            kind: 'extra',
            cell: ({ priceMicrosPerHour }) => priceMicrosPerHour !== null && priceMicrosPerHour / MICROS,
          },
          {
            cell: (size) => <EditSize size={size} />,
          },
        ]}
      />
    </Page>
  );
}
