import { type Autopsy, chartOf, countOf, formatDuration, formatHeld, formatSite, partsOf } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Chart, memoryAxis } from '../memory/chart';
import { Section } from '../ui/page';
import { Table } from '../ui/table';
import { RunLink } from './run-link';

const TIME_STEPS = [10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 30_000];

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
  if (spanMs === 0) return null;
  const { limitMib } = autopsy;
  const topMib = Math.max(64, limitMib ?? 0, ...moments.map(({ memoryMib }) => memoryMib));
  const others = autopsy.runs.length - runs.length;
  const edgeOf = (layers: number): [number, number][] =>
    moments.map(({ agoMs, restMib, runsMib }) => [
      -agoMs,
      layers === 0 ? 0 : runsMib.slice(0, layers - 1).reduce((sum, mib) => sum + mib, restMib),
    ]);

  return (
    <div className="card stack">
      <Chart
        label={`The worker’s memory by run, over the last ${formatDuration(spanMs)} that were measured`}
        across={{
          from: -spanMs,
          to: 0,
          steps: TIME_STEPS,
          format: (ms) => (ms === 0 ? 'last' : `−${formatDuration(-ms)}`),
        }}
        up={memoryAxis(topMib * 1.08)}
      >
        {({ x, y }) => (
          <>
            {['rest', ...runs.map((_, at) => `series-${at}`)].map((series, layer) => (
              <polygon
                key={series}
                className={series}
                points={[...edgeOf(layer + 1), ...edgeOf(layer).reverse()]
                  .map(([ms, mib]) => `${x(ms)},${y(mib)}`)
                  .join(' ')}
              />
            ))}
            {limitMib !== null && (
              <line className="ceiling" x1={x(-spanMs)} x2={x(0)} y1={y(limitMib)} y2={y(limitMib)} />
            )}
          </>
        )}
      </Chart>
      <ul className="legend">
        {runs.map(({ runId, memoryMib, stepName, openSteps }, at) => (
          <li key={runId} className="wrapped">
            <i className={`series-${at}`} /> <RunLink id={runId} /> {formatHeld(memoryMib)}
            {openSteps > 1 ? ` in ${openSteps} steps` : stepName !== null && ` in ${stepName}`}
          </li>
        ))}
        <li>
          <i className="rest" /> {others > 0 && `${countOf(others, 'more run')}, and `}all else
        </li>
        {limitMib !== null && (
          <li>
            <i className="ceiling" /> the limit, {formatHeld(limitMib)}
          </li>
        )}
      </ul>
    </div>
  );
}
