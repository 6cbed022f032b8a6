const PROJECTS_PER_ORG = 100;
/** The benchmark's user is a member of the oldest few. */
const OWN_ORGS = 10;

/** Ids that sort like real ones of an hour ago. `salt` tells the copies of different rows apart. */
const idOf = (prefix, number, salt = "''") =>
  `'${prefix}_${((Date.now() - 3_600_000) * 1000).toString(32).padStart(11, '0').slice(0, 5)}' || lpad(to_hex(${number}), 6, '0') || left(md5(${number}::text || ${salt}), 16)`;

/** Inserts `count` copies of the rows `t` that match, for n from 0, with some columns replaced. */
async function copyRows(site, table, where, count, replaced) {
  const columns = await site.sql(
    `SELECT quote_ident(column_name) AS name FROM information_schema.columns
     WHERE table_schema = 'public' AND table_name = $1 AND is_generated = 'NEVER'`,
    [table],
  );
  const names = columns.map(({ name }) => name);
  await site.sql(`
    INSERT INTO ${table} (${names}) SELECT ${names.map((name) => replaced[name] ?? `t.${name}`)}
    FROM generate_series(0, ${count - 1}) n, (SELECT * FROM ${table} WHERE ${where} OFFSET 0) t ORDER BY n`);
}

/** Adds copies of a run as it is now, with its steps and attempts. `replaced` has, by table, SQL for the columns of the nth. */
export async function copyRun(site, runId, count, replaced = {}) {
  const id = idOf('run', 'n');
  await copyRows(site, 'runs', `id = '${runId}'`, count, { id, ...replaced.runs });
  await Promise.all([
    copyRows(site, 'steps', `run_id = '${runId}'`, count, { run_id: id, ...replaced.steps }),
    copyRows(site, 'attempts', `run_id = '${runId}'`, count, { run_id: id, ordinal: '-n' }),
  ]);
  await site.sql('VACUUM ANALYZE');
  await site.sql('CHECKPOINT');
}

/**
 * Fills an installation with copies of what a real project and a real run left behind. Each project has three
 * environments, one of them deployed and scaled to zero. A tenth of the runs are the real project's own, and one in a
 * thousand has failed.
 */
export async function fillHistory(site, { agent, run }, { projects, runs }) {
  await run('steps', { number: 0 });
  const [real] = await site.sql('SELECT r.id, environment_id, org_id FROM runs r JOIN projects p ON p.id = project_id');
  const ofProject = `project_id = '${agent.projectId}'`;
  const [org, project, artifact] = [idOf('org', `(n / ${PROJECTS_PER_ORG})`), idOf('prj', 'n'), idOf('art', 'n')];
  const environmentOf = (number, name = "'production'") => idOf('env', number, name);

  await copyRows(site, 'organizations', `id = '${real.org_id}'`, projects / PROJECTS_PER_ORG, {
    id: idOf('org', 'n'),
    slug: `'org-' || n`,
  });
  await copyRows(site, 'roles', 'true', OWN_ORGS, { id: idOf('rol', 'n'), org_id: idOf('org', 'n') });
  await copyRows(site, 'projects', `id = '${agent.projectId}'`, projects, {
    id: project,
    org_id: org,
    slug: `'p-' || n`,
  });
  await copyRows(site, 'environments', ofProject, projects, {
    id: environmentOf('n', 't.name'),
    project_id: project,
    min_replicas: '0',
  });
  await copyRows(site, 'artifacts', ofProject, projects, { id: artifact, project_id: project });
  await copyRows(site, 'deployments', ofProject, projects, {
    id: idOf('dep', 'n'),
    project_id: project,
    environment_id: environmentOf('n'),
    artifact_id: artifact,
  });

  const [runId, other] = [idOf('run', 'n'), `(n / 10 % ${projects})`];
  const ownOr = (own, others) => `CASE WHEN n % 10 = 0 THEN ${own} ELSE ${others} END`;
  const ifFailed = (value, otherwise) => `CASE WHEN n % 1000 = 0 THEN ${value} ELSE ${otherwise} END`;
  const error = JSON.stringify({ code: 'WORKFLOW_ERROR', message: 'It failed.' });
  await Promise.all([
    copyRows(site, 'runs', `id = '${real.id}'`, runs, {
      id: runId,
      project_id: ownOr('t.project_id', idOf('prj', other)),
      environment_id: ownOr('t.environment_id', environmentOf(other)),
      status: ifFailed(`'failed'`, 't.status'),
      error_code: ifFailed(`'WORKFLOW_ERROR'`, 'NULL'),
      error: ifFailed(`'${error}'`, 'NULL'),
    }),
    copyRows(site, 'steps', `run_id = '${real.id}'`, runs, { run_id: runId }),
    copyRows(site, 'attempts', `run_id = '${real.id}'`, runs, { run_id: runId, ordinal: '-n' }),
    copyRows(site, 'audit_entries', `target = '${real.id}'`, runs, { id: idOf('aud', 'n'), target: runId }),
  ]);
  await site.sql('VACUUM ANALYZE');
  await site.sql('CHECKPOINT');
}
