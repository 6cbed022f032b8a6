import type { AuditEntry, AuditFilter, Page } from '@berthage/contracts';
import { newestFirst, type Prisma, type Queries, type Rows, toPage } from '@berthage/platform';

interface Within {
  orgId?: string;
  projectId?: string;
}

/** The fields of an entry's `before` and `after` that may name its target, best first. They outlive the target. */
const NAMING_FIELDS = ['email', 'name', 'slug', 'origin', 'keyName'];
const NAMED_ID = /^(org|prj|usr|inv|crd|key|tru|whk|wrk)_[0-9a-z]+$/;
const MAX_WORDS = 8;
const MAX_MATCHING_PROJECTS = 1000;

export async function searchAuditLog(
  db: Queries,
  within: Within,
  { limit, cursor, from, to, exceptAction, search = '', ...equal }: AuditFilter,
): Promise<Page<AuditEntry>> {
  const words = search.split(/\s+/).filter(Boolean).slice(0, MAX_WORDS);
  const conditions = [within, equal, { action: { not: exceptAction }, createdAt: { gte: from, lt: to } }];
  const matches = await Promise.all(words.map((word) => havingWord(db, within, word)));
  const page = { limit, cursor };
  const rows = await db.auditEntry.findMany(newestFirst(page, { AND: [...conditions, ...matches] }));
  const names = await loadNames(db, rows);
  const nameOf = (id: string | null): string | null => names.get(id ?? '') ?? null;
  return toPage(
    rows,
    page,
    ({ id }) => id,
    (row) => ({
      ...row,
      org: nameOf(row.orgId),
      project: nameOf(row.projectId),
      targetName: (isSafeToLookUp(row) ? nameOf(row.target) : null) ?? recordedName(row),
      credentialName: nameOf(row.credentialId),
      createdAt: row.createdAt.toISOString(),
    }),
  );
}

async function havingWord(
  db: Queries,
  { orgId, projectId }: Within,
  word: string,
): Promise<Prisma.AuditEntryWhereInput> {
  // Prisma hands the text to LIKE as it is.
  const part = word.replace(/[\\%_]/g, '\\$&');
  const mode = 'insensitive';
  const containing = { contains: part, mode } as const;
  // Within one project, its own name would match every entry.
  const projects = projectId
    ? []
    : await db.project.findMany({
        where: { orgId, slug: containing },
        select: { id: true },
        take: MAX_MATCHING_PROJECTS,
      });
  const recorded = [...NAMING_FIELDS, 'environment'].flatMap((field) => {
    const filter = { path: [field], string_contains: part, mode } satisfies Prisma.JsonNullableFilter;
    return [{ before: filter }, { after: filter }];
  });
  return {
    OR: [
      { actor: containing },
      { action: containing },
      { target: containing },
      { projectId: { in: projects.map(({ id }) => id) } },
      ...recorded,
    ],
  };
}

/**
 * A tenant chooses some targets: a secret may be named like the id of someone else's user. So a target is looked up only if it is the
 * entry's own project or organization, or if the entry belongs to no organization, which only operators can read.
 */
function isSafeToLookUp({ target, orgId, projectId }: Rows.AuditEntry): boolean {
  return orgId === null || target === orgId || target === projectId;
}

function recordedName({ target, before, after }: Rows.AuditEntry): string | null {
  if (!NAMED_ID.test(target)) return null;
  const recorded: Record<string, unknown> = { ...(before as object), ...(after as object) };
  return NAMING_FIELDS.map((field) => recorded[field]).find((value) => typeof value === 'string') ?? null;
}

async function loadNames(db: Queries, rows: readonly Rows.AuditEntry[]): Promise<Map<string, string>> {
  const ids = rows.flatMap((row) => [
    row.orgId,
    row.projectId,
    row.credentialId,
    row.orgId === null ? row.target : null,
  ]);
  const where = { id: { in: [...new Set(ids.filter((id) => id !== null))] } };
  const orgs = await db.organization.findMany({ where, select: { id: true, slug: true } });
  const projects = await db.project.findMany({ where, select: { id: true, slug: true } });
  const users = await db.user.findMany({ where, select: { id: true, email: true, name: true } });
  const credentials = await db.credential.findMany({ where, select: { id: true, name: true } });
  return new Map([
    ...[...orgs, ...projects].map(({ id, slug }) => [id, slug] as const),
    ...users.map(({ id, email, name }) => [id, email ?? name] as const),
    ...credentials.map(({ id, name }) => [id, name] as const),
  ]);
}
