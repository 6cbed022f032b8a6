import type { ComponentProps, ReactNode } from 'react';
import { Redirect, useLocation } from 'wouter';
import { useApi } from '../api/hooks';
import { lastKnown, type Reading } from '../api/reading';
import { Loaded } from '../ui/loaded';
import { Page } from '../ui/page';
import { useProject } from './context';

interface Props<Data> {
  /** The title until the record has been read, such as "Run". */
  kind: string;
  id: string;
  query: Reading<Data>;
  projectIdOf: (data: Data) => string;
  head: (data: Data) => Pick<ComponentProps<typeof Page>, 'title' | 'beside' | 'actions'>;
  children: (data: Data) => ReactNode;
}

/**
 * The page of one run, deployment or incident. Their ids work under any project's path, where the links and buttons would be for the
 * wrong project, so one of another project leads on to its own.
 */
export function RecordPage<Data>({ kind, id, query, projectIdOf, head, children }: Props<Data>): ReactNode {
  const { projectId } = useProject();
  const data = lastKnown(query);
  const isHere = (record: Data): boolean => projectIdOf(record) === projectId;
  return (
    <Page title={kind} lead={<code>{id}</code>} {...(data !== undefined && isHere(data) && head(data))}>
      <Loaded query={query}>
        {(record) => (isHere(record) ? children(record) : <ToProject projectId={projectIdOf(record)} />)}
      </Loaded>
    </Page>
  );
}

function ToProject({ projectId }: { projectId: string }): ReactNode {
  const [path] = useLocation();
  return (
    <Loaded query={useApi('getProject', { projectId }, { everyMs: false })}>
      {({ org, slug }) => <Redirect to={`~/projects/${org}/${slug}${path}${location.search}`} replace />}
    </Loaded>
  );
}
