import type { ReactNode } from 'react';
import { useLocation } from 'wouter';
import { useAll } from '../api/hooks';
import { lastKnown } from '../api/reading';
import { type Choice, Select } from '../ui/form';
import { Trouble } from '../ui/loaded';
import { useMe } from './session';

export function Switcher({ org, project }: { org: string | undefined; project: string | undefined }): ReactNode {
  const [, navigate] = useLocation();
  const orgs = [...new Set([...useMe().roles.map((role) => role.org), ...(org ? [org] : [])])].sort();
  const projects = useAll('listOrgProjects', { org: org ?? '' }, { enabled: org !== undefined, everyMs: false });
  const slugs = [
    ...new Set([...(lastKnown(projects) ?? []).map(({ slug }) => slug), ...(project ? [project] : [])]),
  ].sort();
  const unchosen: Choice[] = org === undefined ? [['', 'Choose…']] : [];
  return (
    <div className="switcher">
      <Select
        label="Organization"
        choices={[...unchosen, ...orgs]}
        value={org ?? ''}
        onChange={({ target }) => navigate(`~/orgs/${target.value}`)}
      />
      {org !== undefined && (
        <Select
          label="Project"
          choices={[['', 'All projects'], ...slugs]}
          value={project ?? ''}
          onChange={({ target }) => navigate(target.value ? `~/projects/${org}/${target.value}` : `~/orgs/${org}`)}
        />
      )}
      <Trouble with={projects} />
    </div>
  );
}
