import { formatWaitingFor, type RunFilter, type RunSummary } from '@berthage/contracts';
import { type ReactNode, useState } from 'react';
import { Link } from 'wouter';
import { useApi } from '../api/hooks';
import { SelectFilter, useFilter } from '../ui/filters';
import { Loaded } from '../ui/loaded';
import { Section } from '../ui/page';
import { Pager } from '../ui/table';
import { Badge, ShortId } from '../ui/text';
import { STATUS_CHOICES } from './statuses';

const PER_PAGE = 20;

/** Each level is read a page at a time and only once it is opened, so the size of the tree does not matter. */
export function Children({ run }: { run: RunSummary }): ReactNode {
  const status = useFilter('children')[0] as RunFilter['status'];
  return (
    <Section
      title="Children"
      lead={`${run.childCount.toLocaleString('en-US')} in all, newest first.`}
      actions={<SelectFilter name="children" label="Status of children" choices={STATUS_CHOICES} />}
    >
      <div className="card">
        <Level key={`${run.id} ${status ?? ''}`} parent={run} status={status} />
      </div>
    </Section>
  );
}

function Level({ parent, status }: { parent: RunSummary; status?: RunFilter['status'] }): ReactNode {
  const [cursors, setCursors] = useState<string[]>([]);
  const query = { parentId: parent.id, status, limit: PER_PAGE, cursor: cursors.at(-1) };
  return (
    <Loaded query={useApi('listRuns', { projectId: parent.projectId, query })}>
      {({ items, nextCursor }) => (
        <>
          {items.length === 0 && <p className="muted">None to show.</p>}
          <ul className="tree">
            {items.map((child) => (
              <Child key={child.id} run={child} />
            ))}
          </ul>
          <Pager
            onBack={cursors.length > 0 && (() => setCursors(cursors.slice(0, -1)))}
            onNext={nextCursor !== null && (() => setCursors([...cursors, nextCursor]))}
          />
        </>
      )}
    </Loaded>
  );
}

function Child({ run }: { run: RunSummary }): ReactNode {
  const { id, workflow, status, waitingFor, error, childCount } = run;
  const [isOpen, setOpen] = useState(false);
  return (
    <li>
      <div className="row">
        <Link href={`/runs/${id}`} className="wrapped">
          {workflow} <ShortId of={id} />
        </Link>
        <Badge of={status} />
        <span className="muted">
          {error?.code ??
            (waitingFor && `${status === 'waiting' ? '' : 'waiting '}for ${formatWaitingFor(waitingFor)}`)}
        </span>
        {childCount > 0 && (
          <button type="button" className="quiet" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
            {isOpen ? 'Hide' : 'Show'} {childCount.toLocaleString('en-US')} {childCount === 1 ? 'child' : 'children'}
          </button>
        )}
      </div>
      {isOpen && <Level parent={run} />}
    </li>
  );
}
