import { expect, test } from 'vitest';
import { useSharedInstallation } from '../support/fixtures';

const site = useSharedInstallation();

/** What keeps each table from growing for ever. A new table has to be given its place here. */
const BOUNDS = {
  retention: `runs attempts steps output_pieces signals inherited_children incidents incident_deaths incident_fixes incident_runs workers worker_logs worker_samples memory_reports audit_entries
    deployments artifacts artifact_chunks installs install_chunks usage_rollups peak_rollups worker_rollups webhook_deliveries leaks growths
    run_tags bulk_actions history_rollups`,
  expiry: `idempotency_keys credentials run_tokens invitations user_links device_logins throttles workflow_placements secrets
    workflow_needs workflow_options`,
  removedWhenDone: 'outbox limit_checks child_ends parent_ends reservations usage_cursors uncounted_ends event_counts',
  madeAndRemovedByPeople: `users identities organizations roles trusts sizes plans projects project_keys environments
    project_size_settings environment_size_settings endpoints webhooks schedules concurrency_limits`,
  fewRows: 'api_uptime runtime_limits job_pulse usage_watermark _prisma_migrations',
};

test('every table has a bound', async () => {
  const tables = await site.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'");
  expect(tables.map(({ tablename }) => tablename).sort()).toEqual(Object.values(BOUNDS).join(' ').split(/\s+/).sort());
});
