import { countOf } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { useApi } from '../api/hooks';
import { lastKnown, together } from '../api/reading';
import { Loaded, Loading } from '../ui/loaded';
import { Section } from '../ui/page';
import { Badge, ShortId, When } from '../ui/text';
import { useProject } from './context';

const SHOWN = 5;
const COUNTED = 20;

/** What waits for a person. It takes no room once it is known that there is nothing. */
export function Attention(): ReactNode {
  const { projectId } = useProject();
  const readings = [
    useApi('listIncidents', { query: { project: projectId, status: 'open', limit: SHOWN } }),
    useApi('listRuns', { projectId, query: { status: 'held', limit: SHOWN } }),
    useApi('listRuns', { projectId, query: { waitingFor: 'signal', limit: COUNTED } }),
  ] as const;
  const all = together(...readings);
  // One list that cannot be read must not hide what the others have.
  const [incidents, held, asking] = [lastKnown(readings[0]), lastKnown(readings[1]), lastKnown(readings[2])];
  const hasItems = [incidents, held, asking].some((list) => list?.items.length);
  if (!hasItems && all.state === 'fresh') return null;
  if (!hasItems && all.state === 'loading') return <Loading isInline />;
  return (
    <Section
      title="Needs attention"
      actions={
        <>
          {incidents?.nextCursor && <Link href="/incidents?status=open">All open incidents</Link>}
          {held?.nextCursor && <Link href="/runs?status=held">All held runs</Link>}
        </>
      }
    >
      <Loaded query={all} isInline={all.state === 'loading'}>
        {() => null}
      </Loaded>
      <ul className="card list" hidden={!hasItems}>
        {incidents?.items.map(({ id, verdict, environment, size, runCount, cause, summary, createdAt }) => (
          <li key={id}>
            <Badge of={verdict} />
            <Link href={`/incidents/${id}`}>
              A worker of {environment} died{size && ` on ${size.label}`}, with {countOf(runCount, 'run')}
            </Link>
            <When at={createdAt} />
            {cause && <small className="wrapped own-line">{summary.replaceAll('`', '')}</small>}
          </li>
        ))}
        {held?.items.map(({ id, workflow, environment, createdAt }) => (
          <li key={id}>
            <Badge of="held" />
            <Link href={`/runs/${id}`}>
              {workflow} in {environment} waits to be told what became of a call <ShortId of={id} />
            </Link>
            <When at={createdAt} />
          </li>
        ))}
        {asking && asking.items.length > 0 && (
          <li>
            <Badge of="waiting" />
            <Link href="/runs?waitingFor=signal">
              {asking.nextCursor && 'Over '}
              {countOf(asking.items.length, 'run')} {asking.items.length === 1 ? 'waits' : 'wait'} for a signal
            </Link>
          </li>
        )}
      </ul>
    </Section>
  );
}
