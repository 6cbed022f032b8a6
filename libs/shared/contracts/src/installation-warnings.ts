import { z } from 'zod';

export const InstallationWarning = z.object({
  code: z.enum(['WORKERS_NOT_CONFINED']),
  detail: z.string(),
  fix: z.string(),
});
export type InstallationWarning = z.infer<typeof InstallationWarning>;

export const InstallationWarnings = z.object({ items: z.array(InstallationWarning) });
export type InstallationWarnings = z.infer<typeof InstallationWarnings>;

/** What workers can reach because they run without a sandbox, with the reason, and how to mend that. */
export type ConfinementGap = Pick<InstallationWarning, 'detail' | 'fix'>;

/** One team may well trust its own code, so a gap becomes a warning only when there is another to keep it from. */
export function warnOfConfinement(gap: ConfinementGap | null | undefined, orgCount: number): InstallationWarning[] {
  if (!gap || orgCount < 2) return [];
  const detail = `${orgCount} organizations share this host, and their code is not kept apart. ${gap.detail}`;
  return [{ code: 'WORKERS_NOT_CONFINED', detail, fix: gap.fix }];
}
