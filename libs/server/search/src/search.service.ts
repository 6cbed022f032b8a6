import { Access, type Caller, decideAccess } from '@berthage/access';
import {
  type Matches,
  type MatchKind,
  type OperationName,
  operations,
  type Permission,
  type SearchQuery,
} from '@berthage/contracts';
import { Database } from '@berthage/platform';
import { readableIds } from '@berthage/projects';
import { Injectable } from '@nestjs/common';
import { completeShortId, findByIds, findByName, findProjectsToSearch, type MatchRow } from './search.store';

const MAX_MATCHES = 20;
const MAX_PROJECTS = 50;

const WHOLE_IDS = /(?<![a-z])[a-z]{3}_[0-9a-z]{1,40}/g;
/** Matches an id as Studio shortens it, or only the end of an id. */
const SHORT_ID = /^(?:([a-z]{3})_)?(?:…|\.{2,3})?([0-9a-f]{6,16})$/;

/** A match is shown only to a caller who could read it with this operation. */
const READ_WITH = {
  run: 'getRun',
  deployment: 'getDeployment',
  incident: 'getIncident',
  worker: 'listWorkers',
  artifact: 'listDeployments',
  environment: 'getEnvironment',
  project: 'listEnvironments',
  webhook: 'listWebhooks',
  delivery: 'listWebhookDeliveries',
  tag: 'listRuns',
  workflow: 'listRuns',
} as const satisfies Record<MatchKind, OperationName>;

@Injectable()
export class Search {
  constructor(
    private readonly database: Database,
    private readonly access: Access,
  ) {}

  async find(caller: Caller, { text: typed, firstIn }: SearchQuery): Promise<Matches> {
    const db = this.database.queries;
    const principal = await this.access.refreshed(caller);
    const text = typed.trim();
    if (text === '') return { items: [], isPartial: false };

    const readable = await findProjectsToSearch(db, readableIds(principal), { text, firstIn }, MAX_PROJECTS + 1);
    const projectIds = readable.slice(0, MAX_PROJECTS);
    const [, prefix = '', ending] = SHORT_ID.exec(text) ?? [];
    const ids = [
      ...(text.match(WHOLE_IDS) ?? []).slice(0, MAX_MATCHES),
      ...(ending === undefined ? [] : await completeShortId(db, projectIds, prefix, ending)),
    ];
    const rows = [...(await findByIds(db, ids)), ...(await findByName(db, projectIds, text))];

    const maySee = ({ kind, orgId, projectId, environmentId }: MatchRow): boolean => {
      const permission: Permission = operations[READ_WITH[kind]].access;
      const scope = { orgId, projectId, environmentId: environmentId ?? undefined };
      return decideAccess(principal, permission, scope).kind === 'allowed';
    };
    return {
      items: rows
        .filter(maySee)
        .slice(0, MAX_MATCHES)
        .map(({ orgId, environmentId, ...match }) => match),
      isPartial: readable.length > MAX_PROJECTS,
    };
  }
}
