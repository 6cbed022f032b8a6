import type { Environment } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { client } from '../api/client';
import { useAll, useApi, useReading } from '../api/hooks';
import { lastKnown, together } from '../api/reading';
import { useEnvironments, useProject } from '../project/context';
import { ChangeSizeButton } from '../sizes/change-size';
import { SelectFilter, useFilter } from '../ui/filters';
import { Empty, Loaded } from '../ui/loaded';
import { Page, Section } from '../ui/page';
import { AdviceCard } from './advice-card';
import { NodeEstimate } from './node-estimate';
import { PeaksChart } from './peaks-chart';
import { WorkerHours } from './worker-hours';
import { WorkflowNeeds } from './workflow-needs';
import { WorkingSetChart } from './working-set-chart';

const WINDOWS = [
  ['', 'Last hour'],
  ['10', 'Last 10 minutes'],
  ['360', 'Last 6 hours'],
  ['1440', 'Last day'],
] as const;
const EVERY_MS = 5000;

export function MemoryPage(): ReactNode {
  const query = useEnvironments();
  const [wanted] = useFilter('environment');
  const managed = lastKnown(query)
    ?.filter(({ hosting }) => hosting === 'managed')
    .reverse();
  const environment = managed?.find(({ name, status }) => (wanted ? name === wanted : status !== 'not_deployed'));
  return (
    <Page
      title="Memory"
      actions={
        managed &&
        (wanted ?? environment) && (
          <>
            <SelectFilter
              name="environment"
              label="Environment"
              choices={managed.map(({ name }) => name)}
              otherwise={environment?.name}
            />
            {environment && <ChangeSizeButton environment={environment} />}
          </>
        )
      }
    >
      <Loaded query={query}>
        {(environments) =>
          environment && environment.status !== 'not_deployed' ? (
            <>
              <Figures key={environment.id} environment={environment} />
              <WorkflowNeeds environment={environment.name} />
              <WorkerHours environment={environment.name} />
              <Section
                title="Nodes"
                lead="For this project’s running environments at their most workers, with Berthage’s own pods."
              >
                <NodeEstimate environments={environments} />
              </Section>
            </>
          ) : (
            <Empty>{whyNoFigures(wanted, environments)}</Empty>
          )
        }
      </Loaded>
    </Page>
  );
}

function whyNoFigures(wanted: string | undefined, environments: readonly Environment[]): string {
  if (wanted === undefined) return 'Figures appear here once something is deployed to a managed environment.';
  const hosting = environments.find(({ name }) => name === wanted)?.hosting;
  if (hosting === undefined) return `This project has no environment ${wanted}.`;
  return hosting === 'managed'
    ? `Nothing is deployed to ${wanted}, so it has no figures.`
    : `Berthage does not run the workers of ${wanted}, so it has no figures.`;
}

function Figures({ environment }: { environment: Environment }): ReactNode {
  const where = { projectId: useProject().projectId, environment: environment.name };
  const minutes = Number(useFilter('minutes')[0]) || 60;
  const samples = useReading(
    ['getWorkerSamples', where, minutes],
    () =>
      client.call('getWorkerSamples', {
        ...where,
        query: { from: new Date(Date.now() - minutes * 60_000).toISOString() },
      }),
    { everyMs: EVERY_MS },
  );
  const deployments = useApi(
    'listDeployments',
    { ...where, query: { environment: environment.name, limit: 50 } },
    { everyMs: EVERY_MS },
  );
  const advice = useApi('getAdvice', where, { everyMs: EVERY_MS });
  const catalogue = useAll('listSizes', {}, { everyMs: false });
  return (
    <>
      <Section title="Advice">
        <Loaded query={advice}>{(loaded) => <AdviceCard advice={loaded} />}</Loaded>
      </Section>
      <Section title="Workers" actions={<SelectFilter name="minutes" label="Time" choices={WINDOWS} />}>
        <Loaded query={together(samples, deployments)}>
          {([loaded, { items }]) => <WorkingSetChart samples={loaded} deployments={items} />}
        </Loaded>
      </Section>
      <Section title="Peaks per run" lead="Over 7 days: what a worker needed for each run, against the sizes on offer.">
        <Loaded query={together(advice, catalogue)}>
          {([loaded, sizes]) => <PeaksChart advice={loaded} catalogue={sizes} />}
        </Loaded>
      </Section>
    </>
  );
}
