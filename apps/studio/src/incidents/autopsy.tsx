import { type Autopsy, chartOf, countOf, formatDuration, formatHeld, formatSite, partsOf } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Chart, Swatch } from '../charts/chart';
import type { ChartData, Series } from '../charts/series';
import { MEMORY, TIME_BEFORE } from '../charts/units';
import { useZoom, ZoomButtons } from '../charts/zoom';
import { Section } from '../ui/page';
import { Table } from '../ui/table';
import { RunLink } from './run-link';

/** Who held the memory: by run, by function and by child process. */
export function AutopsySections({ autopsy }: { autopsy: Autopsy }): ReactNode {
  const { memoryMib, sites, processes, leakMibPerRun } = autopsy;
  const parts = partsOf(autopsy).map(([name, mib]) => `${name} ${formatHeld(mib)}`);
  return (
    <>
      <Section
        title="Memory before the kill"
        lead={`Last measured at ${formatHeld(memoryMib)}${parts.length > 0 ? `: ${parts.join(', ')}` : ''}.`}
      >
        <LastSeconds autopsy={autopsy} />
      </Section>
      {sites.length > 0 && (
        <Section title={leakMibPerRun === null ? 'Where it was allocated' : 'Where the leaked memory was allocated'}>
          <Table
            label="Allocation sites"
            items={sites.map((site, at) => ({ ...site, at }))}
            keyOf={({ at }) => String(at)}
            empty={null}
            columns={[
              { title: 'Memory', cell: (site) => <span className="whole">{formatHeld(site.memoryMib)}</span> },
              {
                title: 'Function',
                kind: 'wide',
                cell: (site) => (
                  <span className="wrapped">
                    <code>{site.function}</code> <span className="muted">{formatSite(site)}</span>
                  </span>
                ),
              },
            ]}
          />
        </Section>
      )}
      {processes.length > 0 && (
        <Section title="Child processes">
          <Table
            label="Child processes"
            items={processes.map((process, at) => ({ ...process, at }))}
            keyOf={({ at }) => String(at)}
            empty={null}
            columns={[
              { title: 'Memory', cell: (process) => <span className="whole">{formatHeld(process.memoryMib)}</span> },
              { title: 'Command', kind: 'wide', cell: ({ command }) => <code className="wrapped">{command}</code> },
            ]}
          />
        </Section>
      )}
    </>
  );
}

/** The runs are stacked on all else that the worker held, so the top edge is its working set. */
function LastSeconds({ autopsy }: { autopsy: Autopsy }): ReactNode {
  const { runs, moments } = chartOf(autopsy);
  const spanMs = moments[0]?.agoMs ?? 0;
  const zoom = useZoom({ from: -spanMs, to: 0 }, 50);
  if (spanMs === 0) return null;
  const { limitMib } = autopsy;
  const others = autopsy.runs.length - runs.length;
  const data: ChartData = {
    across: TIME_BEFORE,
    up: MEMORY,
    at: moments.map(({ agoMs }) => -agoMs),
    series: [
      { label: 'Limit', colour: 'muted', look: 'limit', values: moments.map(() => limitMib) },
      { label: 'All else', colour: 'edge', look: 'area', values: moments.map(({ restMib }) => restMib) },
      ...runs.map(({ runId }, at): Series => {
        const values = moments.map(({ runsMib }) => runsMib[at] ?? 0);
        return { label: `run_…${runId.slice(-6)}`, colour: `series-${at}`, look: 'area', values };
      }),
    ],
  };

  return (
    <div className="card stack">
      <Chart
        label={`The worker’s memory by run, over the last ${formatDuration(spanMs)} that were measured`}
        data={data}
        zoom={zoom}
      />
      <div className="row apart">
        <ul className="legend">
          {runs.map(({ runId, memoryMib, stepName, openSteps }, at) => (
            <li key={runId} className="wrapped">
              <Swatch colour={`series-${at}`} /> <RunLink id={runId} /> {formatHeld(memoryMib)}
              {openSteps > 1 ? ` in ${openSteps} steps` : stepName !== null && ` in ${stepName}`}
            </li>
          ))}
          <li>
            <Swatch colour="edge" /> {others > 0 && `${countOf(others, 'more run')}, and `}all else
          </li>
          {limitMib !== null && (
            <li>
              <Swatch colour="muted" isLimit /> the limit, {formatHeld(limitMib)}
            </li>
          )}
        </ul>
        <ZoomButtons zoom={zoom} />
      </div>
    </div>
  );
}
