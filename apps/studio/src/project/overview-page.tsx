import type { Environment } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { useApi } from '../api/hooks';
import { Command } from '../ui/copy';
import { Empty, Loaded } from '../ui/loaded';
import { Page, Section } from '../ui/page';
import { Activity } from './activity';
import { Attention } from './attention';
import { useEnvironments, useProject } from './context';
import { EnvironmentCard } from './environment-card';
import { QuotaBars } from './quota-bars';

export function OverviewPage(): ReactNode {
  const { project, projectId } = useProject();
  const backlog = useApi('getBacklog', { projectId });
  const quota = useApi('getQuota', { projectId });
  return (
    <Page title={project.slug} lead={`A project of ${project.org}`}>
      <Attention />
      <Loaded query={useEnvironments()}>
        {(environments) => (
          <>
            {environments.every(({ status, hosting }) => status === 'not_deployed' && hosting === 'managed') ? (
              <FirstDeploy />
            ) : (
              <Activity />
            )}
            <Section title="Environments">
              {environments.length === 0 && (
                <Empty>There are no environments. An admin can add one under Settings.</Empty>
              )}
              <div className="cards">
                {byInterest(environments).map((environment) => (
                  <EnvironmentCard key={environment.id} environment={environment} backlog={backlog} />
                ))}
              </div>
            </Section>
          </>
        )}
      </Loaded>
      <Section title="Quota" lead="A running environment counts its most workers, and one more for rollouts.">
        <Loaded query={quota}>{(loaded) => <QuotaBars quota={loaded} />}</Loaded>
      </Section>
    </Page>
  );
}

/** Those with workers of ours come first, and within a kind the later stages, so that production leads. */
function byInterest(environments: readonly Environment[]): Environment[] {
  const rank = ({ hosting, status }: Environment): number => (hosting !== 'managed' ? 1 : status === 'running' ? 0 : 2);
  return environments.toReversed().sort((a, b) => rank(a) - rank(b));
}

function FirstDeploy(): ReactNode {
  const { project } = useProject();
  return (
    <Section title="Deploy your first agent" lead="Run these in an empty folder, or in your agent’s.">
      <div className="card stack">
        <Command text={`berthage auth login --url ${location.origin}`} />
        <Command
          text={`berthage init --project ${project.org}/${project.slug}`}
          note="writes a manifest, and a worker to start from"
        />
        <Command text="berthage deploy --env preview" />
      </div>
    </Section>
  );
}
