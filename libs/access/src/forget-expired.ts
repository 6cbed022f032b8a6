import type { Queries } from '@berthage/platform';
import { forgetOldAuditEntries } from './audit/audit.store';

/** An expired key stays in its list this long, so that its owner can see why it stopped working. */
const KEEP_ENDED_MS = 30 * 86_400_000;
const MAX_AUDIT_BATCHES = 50;
const limit = 10_000;

export async function forgetExpired(db: Queries, auditKeepDays: number): Promise<void> {
  const past = { lt: new Date() };
  const longAgo = { lt: new Date(Date.now() - KEEP_ENDED_MS) };
  await db.credential.deleteMany({ where: { OR: [{ expiresAt: longAgo }, { revokedAt: longAgo }] }, limit });
  await db.invitation.deleteMany({ where: { expiresAt: past }, limit });
  await db.userLink.deleteMany({ where: { expiresAt: past }, limit });
  await db.deviceLogin.deleteMany({ where: { expiresAt: past }, limit });
  await db.throttle.deleteMany({ where: { endsAt: past }, limit });
  await db.organization.deleteMany({ where: { deletedAt: past, projects: { none: {} } }, limit });
  for (let batch = 0; batch < MAX_AUDIT_BATCHES; batch++)
    if ((await forgetOldAuditEntries(db, auditKeepDays)) === 0) return;
}
