import type { ItemOf, Request } from '@berthage/client';
import type { OperationName, Page } from '@berthage/contracts';
import { type ReactNode, useState } from 'react';
import { useApi } from '../api/hooks';
import { useCursorsInAddress } from './address';
import { Empty, Loaded } from './loaded';

const PAGE_SIZE = 50;

export interface Column<Item> {
  /** Without one, the column holds the row's actions. */
  title?: string;
  cell: (item: Item) => ReactNode;
  /** On a phone, `extra` is left out and `below` moves to a line under the row. `wide` takes the room that is left. */
  kind?: 'extra' | 'below' | 'wide' | 'wide extra' | 'wide below';
}

interface TableProps<Item> {
  label: string;
  columns: readonly (Column<Item> | false)[];
  keyOf: (item: Item) => string;
  empty: ReactNode;
}

export function Table<Item>({
  label,
  items,
  columns,
  keyOf,
  empty,
}: TableProps<Item> & { items: readonly Item[] }): ReactNode {
  if (items.length === 0) return <Empty>{empty}</Empty>;
  const shown = columns.filter((column) => column !== false);
  return (
    <div className="table" role="group" aria-label={label} tabIndex={0}>
      <table>
        <thead>
          <tr>
            {shown.map(({ title, kind }) => (
              <th key={title ?? ''} scope="col" className={kind}>
                {title ?? <span className="unseen">Actions</span>}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {items.map((item) => (
            <tr key={keyOf(item)}>
              {shown.map(({ title, kind, cell }) => (
                <td key={title ?? ''} className={title === undefined ? 'actions' : kind}>
                  {cell(item)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

interface PagedTableProps<Name extends OperationName> extends TableProps<ItemOf<Name>> {
  list: Name;
  request: Request<Name>;
  /** For a page that has only this list. */
  isPagedInAddress?: boolean;
}

function useCursorsInState(filters: string): [string[], (cursors: string[]) => void] {
  const [place, setPlace] = useState({ filters, cursors: [] as string[] });
  return [place.filters === filters ? place.cursors : [], (cursors) => setPlace({ filters, cursors })];
}

/** One of the API's lists, a page at a time. Other filters start again at the first page. */
export function PagedTable<Name extends OperationName>({
  list,
  request,
  isPagedInAddress,
  ...table
}: PagedTableProps<Name>): ReactNode {
  const inAddress = useCursorsInAddress();
  const inState = useCursorsInState(JSON.stringify(request));
  const [cursors, setCursors] = isPagedInAddress ? inAddress : inState;
  const query: unknown = { ...request.query, limit: PAGE_SIZE, cursor: cursors.at(-1) };
  return (
    <Loaded query={useApi(list, { ...request, query } as Request<Name>)}>
      {(answer) => {
        const { items, nextCursor } = answer as Page<ItemOf<Name>>;
        return (
          <>
            <Table items={items} {...table} />
            <Pager
              onBack={cursors.length > 0 && (() => setCursors(cursors.slice(0, -1)))}
              onNext={nextCursor !== null && (() => setCursors([...cursors, nextCursor]))}
            />
          </>
        );
      }}
    </Loaded>
  );
}

type Move = (() => void) | false;

export function Pager({ onBack, onNext, children }: { onBack: Move; onNext: Move; children?: ReactNode }): ReactNode {
  if (!onBack && !onNext) return null;
  return (
    <div className="row pager">
      {children}
      <button type="button" disabled={!onBack} onClick={onBack || undefined}>
        Previous
      </button>
      <button type="button" disabled={!onNext} onClick={onNext || undefined}>
        Next
      </button>
    </div>
  );
}
