import { startInstallation } from '../berthage';
import { inTurns, row } from '../figures';
import { applyLoad, send } from '../load';

const RARE_RUNS = 20;
const FILTERS = { tag: 'tag=customer:rare', workflow: 'workflow=rare' };

/** Two installations side by side. All the runs of each are in one project, and the oldest 20 have the rare tag and workflow. */
export async function measureTags(onEnd) {
  const sites = await Promise.all([1_000_000, 100_000].map((runs) => installationWith(runs, onEnd)));
  const rows = [];
  for (const [name, filter] of Object.entries(FILTERS)) {
    const [large, small] = await inTurns(sites, (site) => applyLoad(finding(site, filter), 1, 100), 7);
    const measure = `One ${name} among a million runs: milliseconds, against 100,000`;
    rows.push(row(measure, large.p50, small.p50, { atMost: 1.25 }));
  }
  return rows;
}

/** Every other run has one of 10,000 tags. */
async function installationWith(runs, onEnd) {
  const site = await startInstallation(onEnd);
  const { id: projectId } = await site.call('createProject', { org: 'default', body: { slug: 'tags' } });
  await site.sql(
    `INSERT INTO runs (id, project_id, environment_id, workflow, tags, status, timeout_ms, deadline_at, ended_at, created_by)
     SELECT 'run_' || lpad(to_hex(n), 11, '0') || left(md5(n::text), 16), project_id, e.id,
       CASE WHEN n <= $3 THEN 'rare' ELSE 'common' END,
       CASE WHEN n <= $3 THEN '{customer:rare}' WHEN n % 2 = 0 THEN ARRAY['customer:' || n / 2 % 10000] END,
       'completed', 0, now(), now(), 'bench'
     FROM generate_series(1, $2::int) n, environments e WHERE project_id = $1 AND name = 'production'`,
    [projectId, runs, RARE_RUNS],
  );
  await site.sql('ANALYZE runs, run_tags');
  await site.sql('CHECKPOINT');
  return { url: `${site.url}/v1/projects/${projectId}/runs`, headers: { authorization: `Bearer ${site.token}` } };
}

function finding({ url, headers }, filter) {
  return async () => {
    const { items } = await send('GET', `${url}?limit=50&${filter}`, headers);
    if (items.length !== RARE_RUNS) throw new Error(`${filter} found ${items.length} runs`);
  };
}
