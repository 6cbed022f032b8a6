import { countOf, formatHeld, formatShare, type History, type HistoryFigures } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { client } from '../api/client';
import { useApi, useReading } from '../api/hooks';
import { failureOf, lastKnown } from '../api/reading';
import { Chart, Swatch } from '../charts/chart';
import type { Series } from '../charts/series';
import { COUNT, MEMORY, TIME, type Unit } from '../charts/units';
import { useZoom, ZoomButtons } from '../charts/zoom';
import { SelectFilter, useFilter } from '../ui/filters';
import { Empty, Loaded } from '../ui/loaded';
import { Section } from '../ui/page';
import { useEnvironmentChoices, useProject } from './context';

const WINDOWS = [
  ['1', 'Last hour'],
  ['6', 'Last 6 hours'],
  ['', 'Last day'],
  ['168', 'Last 7 days'],
  ['720', 'Last 30 days'],
] as const;
const EVERY_MS = 5000;
const LEAST_SPAN_MS = 5 * 60_000;

const timestamp = (ms: number): string => new Date(ms).toISOString();
const runsOf = ({ completed, failed, cancelled }: HistoryFigures): number => completed + failed + cancelled;

export function Activity(): ReactNode {
  const { projectId } = useProject();
  const [environment] = useFilter('environment');
  const [chosen] = useFilter('hours');
  const hours = Number(WINDOWS.find(([value]) => value === chosen)?.[0]) || 24;
  const history = useReading(
    ['getHistory', projectId, environment, hours],
    () =>
      client.call('getHistory', { projectId, query: { environment, from: timestamp(Date.now() - hours * 3_600_000) } }),
    { everyMs: EVERY_MS },
  );
  return (
    <Section
      title="Activity"
      actions={
        <>
          <SelectFilter name="environment" label="Activity of" choices={useEnvironmentChoices()} />
          <SelectFilter name="hours" label="Time" choices={WINDOWS} />
        </>
      }
    >
      <Loaded query={history}>
        {(whole) =>
          runsOf(whole.total) + whole.total.kills === 0 ? (
            <Empty>No run has ended in this time.</Empty>
          ) : (
            <Charts key={`${environment} ${hours}`} whole={whole} environment={environment} />
          )
        }
      </Loaded>
    </Section>
  );
}

/** The three charts zoom together. A zoomed part is read again in finer steps, and the coarse ones stand in until then. */
function Charts({ whole, environment }: { whole: History; environment: string | undefined }): ReactNode {
  const { projectId } = useProject();
  const zoom = useZoom({ from: Date.parse(whole.from), to: Date.parse(whole.to) }, LEAST_SPAN_MS);
  const query = { environment, from: timestamp(zoom.view.from), to: timestamp(zoom.view.to) };
  const part = useApi('getHistory', { projectId, query }, { everyMs: EVERY_MS, enabled: zoom.isZoomed });
  const { points, stepMs, total, from, to } = (zoom.isZoomed ? lastKnown(part) : undefined) ?? whole;
  const runs = runsOf(total);

  const series = (
    label: string,
    figure: keyof HistoryFigures,
    colour: Series['colour'],
    look: Series['look'],
  ): Series => ({
    label,
    colour,
    look,
    values: points.map((point) => point[figure]),
  });
  const chart = (label: string, up: Unit, ...all: Series[]): ReactNode => {
    const at = points.map((point) => Date.parse(point.at) + stepMs / 2);
    return <Chart label={label} data={{ across: TIME, up, at, step: stepMs, series: all }} zoom={zoom} height={160} />;
  };
  const failed = series('Failed', 'failed', 'bad', 'bars');
  const inEnvironment = environment === undefined ? '' : `environment=${environment}`;
  return (
    <>
      {zoom.isZoomed && failureOf(part) && <Loaded query={part}>{() => null}</Loaded>}
      <div className="card figures">
        <Figure title="Runs" value={runs.toLocaleString('en-US')}>
          <small>
            {total.completed.toLocaleString('en-US')} completed
            {total.cancelled > 0 && `, ${total.cancelled.toLocaleString('en-US')} cancelled`}
          </small>
          {chart(
            `${countOf(runs, 'run')} over time`,
            COUNT,
            series('Completed', 'completed', 'series-0', 'bars'),
            series('Cancelled', 'cancelled', 'edge', 'bars'),
            failed,
          )}
        </Figure>
        <Figure title="Failures" value={total.failed.toLocaleString('en-US')}>
          <small>
            {total.failed === 0 ? (
              'No run failed'
            ) : (
              <Link href={`/runs?status=failed${inEnvironment && `&${inEnvironment}`}`}>
                {formatShare(total.failed / runs)} of runs
              </Link>
            )}
          </small>
          {chart(`${countOf(total.failed, 'failure')} over time`, COUNT, failed)}
        </Figure>
        <Figure title="Memory for one run" value={total.peakMemoryMib === null ? '–' : formatHeld(total.peakMemoryMib)}>
          <small>
            <Swatch colour="series-1" /> {total.peakMemoryMib === null ? 'not measured' : 'highest'}
            {total.meanMemoryMib !== null && (
              <span>
                <Swatch colour="series-5" /> mean {formatHeld(total.meanMemoryMib)}
              </span>
            )}
            {total.kills > 0 && (
              <span className="over">
                <Swatch colour="bad" /> {countOf(total.kills, 'kill')}
              </span>
            )}
          </small>
          {chart(
            'Memory for one run over time',
            MEMORY,
            {
              ...series('Killed, with a peak of', 'kills', 'bad', 'points'),
              values: points.map(({ kills, peakMemoryMib }) => (kills > 0 ? (peakMemoryMib ?? 0) : null)),
            },
            series('Highest', 'peakMemoryMib', 'series-1', 'line'),
            series('Mean', 'meanMemoryMib', 'series-5', 'line'),
          )}
        </Figure>
        <div className="row apart">
          <small>
            {zoom.isZoomed
              ? `${TIME.format(Date.parse(from))} to ${TIME.format(Date.parse(to))}`
              : 'Drag across a chart to zoom.'}
          </small>
          <ZoomButtons zoom={zoom} />
        </div>
      </div>
    </>
  );
}

function Figure({ title, value, children }: { title: string; value: string; children: ReactNode }): ReactNode {
  return (
    <div className="figure" role="group" aria-label={title}>
      <h3>{title}</h3>
      <strong>{value}</strong>
      {children}
    </div>
  );
}
