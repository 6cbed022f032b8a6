import { type Creator, findTrustsCreatedBy, findWorkingTokensCreatedBy } from '@berthage/access';
import type { LeftBehind } from '@berthage/contracts';
import type { Prisma, Queries } from '@berthage/platform';

export async function findLeftBehind(db: Queries, creator: Creator): Promise<LeftBehind> {
  return {
    serviceTokens: await findWorkingTokensCreatedBy(db, creator),
    trusts: await findTrustsCreatedBy(db, creator),
    webhooks: await findWebhooks(db, creator),
    endpoints: await findEndpoints(db, creator),
    secrets: await findSecrets(db, creator),
  };
}

async function findWebhooks(db: Queries, creator: Creator): Promise<LeftBehind['webhooks']> {
  const webhooks = await db.webhook.findMany({
    where: { project: liveProjects(creator) },
    select: { id: true, projectId: true, url: true },
    orderBy: { id: 'asc' },
  });
  const entries = await db.auditEntry.findMany({
    where: { orgId: creator.orgId, action: 'create_webhook', target: { in: webhooks.map(({ id }) => id) } },
  });
  return webhooks.filter(({ id }) =>
    mayBeTheirs(
      creator,
      entries.filter(({ target }) => target === id),
    ),
  );
}

/**
 * An endpoint stays this person's if someone else changed only its timeout or path, since calls still go to the host
 * that they chose.
 */
async function findEndpoints(db: Queries, creator: Creator): Promise<LeftBehind['endpoints']> {
  const rows = await db.endpoint.findMany({
    where: { environment: { deletedAt: null, project: liveProjects(creator) } },
    include: { environment: true },
    orderBy: { environmentId: 'asc' },
  });
  const endpoints = rows.map(({ url, environment: { projectId, name } }) => ({ projectId, environment: name, url }));
  const entries = await db.auditEntry.findMany({
    where: { orgId: creator.orgId, action: 'set_endpoint', target: { in: endpoints.map((one) => one.environment) } },
  });
  return endpoints.filter(({ projectId, environment, url }) => {
    const { origin } = new URL(url);
    const ofEndpoint = entries.filter((entry) => entry.projectId === projectId && entry.target === environment);
    return mayBeTheirs(
      creator,
      ofEndpoint.filter(({ after }) => (after as { origin: string }).origin === origin),
    );
  });
}

async function findSecrets(db: Queries, creator: Creator): Promise<LeftBehind['secrets']> {
  const rows = await db.secret.findMany({
    where: {
      createdBy: creator.createdBy,
      replacedAt: null,
      project: liveProjects(creator),
      OR: [{ environmentId: null }, { environment: { deletedAt: null } }],
    },
    select: { projectId: true, name: true, environment: { select: { name: true } } },
    orderBy: { id: 'asc' },
  });
  return rows.map(({ environment, ...secret }) => ({ ...secret, environment: environment?.name ?? null }));
}

/** Only the audit log knows who set up a webhook or an endpoint. Once its entries have expired, it may have been anyone. */
function mayBeTheirs({ createdBy }: Creator, entries: readonly { userId: string | null }[]): boolean {
  return entries.length === 0 || entries.some(({ userId }) => userId === createdBy);
}

function liveProjects({ orgId, projectId }: Creator): Prisma.ProjectWhereInput {
  return { orgId, id: projectId, deletedAt: null };
}
