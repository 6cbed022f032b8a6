import type { Queries } from '@berthage/platform';
import { type ProjectIds, revokeCredentialsIn } from './credentials/credentials.store';

/** Ends every way into a project, or into one of its environments, that exists for it alone. */
export async function revokeAccessTo(
  tx: Queries,
  { environmentId, ...project }: ProjectIds & { environmentId?: string },
): Promise<void> {
  // Trusts go first. Deleting one waits for an exchange that is under way, so that its token is revoked too.
  await tx.trust.deleteMany({ where: { ...project, environmentId } });
  await revokeCredentialsIn(tx, { ...project, environmentId });
  if (environmentId !== undefined) return;
  await tx.roleGrant.deleteMany({ where: project });
  await tx.invitation.deleteMany({ where: project });
}
