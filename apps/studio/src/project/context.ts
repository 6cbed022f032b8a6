import type { Environment, Permission, Project } from '@berthage/contracts';
import { createContext, use } from 'react';
import { useAll } from '../api/hooks';
import { lastKnown, type Reading } from '../api/reading';
import { holds } from '../api/rights';
import { useMe } from '../shell/session';
import type { Choice } from '../ui/form';

export const OpenProject = createContext<Project | undefined>(undefined);

export function useProject(): { project: Project; projectId: string; can: (permission: Permission) => boolean } {
  const me = useMe();
  const project = use(OpenProject) as Project;
  return { project, projectId: project.id, can: (permission) => holds(me, permission, project.org, project.id) };
}

export function useEnvironments(): Reading<Environment[]> {
  return useAll('listEnvironments', { projectId: useProject().projectId });
}

/** For a menu whose first entry, with no value, means all of them. */
export function useEnvironmentChoices(all = 'All environments'): Choice[] {
  return [['', all], ...(lastKnown(useEnvironments()) ?? []).map(({ name }) => name)];
}
