// The only file that imports uPlot.
import { type ReactNode, useEffect, useRef, useSyncExternalStore } from 'react';
import uPlot from 'uplot';
import { type ChartData, MARGIN, type Series } from './series';
import type { Unit } from './units';
import type { Range } from './zoom';

/** One failure among thousands of runs, or the tail that kills, must still show. */
const LEAST_BAR_PX = 2;

interface Props {
  label: string;
  data: ChartData;
  view: Range;
  width: number;
  height: number;
}

export function Plot({ label, data, view: { from, to }, width, height }: Props): ReactNode {
  const holder = useRef<HTMLDivElement>(null);
  const theme = useSyncExternalStore(onThemeChange, () => getComputedStyle(document.body).color);
  useEffect(() => {
    if (holder.current === null) return;
    const plot = draw(holder.current, data, { from, to }, { width, height });
    return () => plot.destroy();
  }, [data, from, to, width, height, theme]);
  return <div ref={holder} role="img" aria-label={label} />;
}

function onThemeChange(notify: () => void): () => void {
  const system = matchMedia('(prefers-color-scheme: dark)');
  const choice = new MutationObserver(notify);
  system.addEventListener('change', notify);
  choice.observe(document.documentElement, { attributeFilter: ['data-theme'] });
  return () => {
    system.removeEventListener('change', notify);
    choice.disconnect();
  };
}

function draw(holder: HTMLElement, data: ChartData, view: Range, size: { width: number; height: number }): uPlot {
  const { across, up, at, step = 0 } = data;
  // A canvas knows neither variables nor light-dark(), so the element works each colour out.
  const colourOf = (name: string, strength = 100): string => {
    holder.style.color = `color-mix(in srgb, var(--${name}) ${strength}%, var(--surface))`;
    return getComputedStyle(holder).color;
  };
  const axis = ({ steps, tick }: Unit): uPlot.Axis => ({
    stroke: colourOf('muted'),
    font: `11px ${getComputedStyle(holder).fontFamily}`,
    ticks: { show: false },
    grid: { stroke: colourOf('line'), width: 1 },
    values: (_plot, ticks, _axis, _space, tickStep) =>
      ticks.map((value: number | null) => (value === null ? null : tick(value, tickStep))),
    ...(steps && { incrs: steps }),
  });

  const isInView = (index: number): boolean =>
    (at[index + 1] ?? Infinity) > view.from && (at[index - 1] ?? -Infinity) < view.to;
  const highest = Math.max(...stacked(data.series, 0).map(({ values }) => highestOf(values, isInView)));
  const top = Math.max(1, highest) * 1.08;
  // The top of a stack is drawn first, and each lower layer over it.
  const layers = stacked(data.series, (top * LEAST_BAR_PX) / (size.height - MARGIN.top - MARGIN.bottom)).reverse();

  const options: uPlot.Options = {
    ...size,
    ms: 1,
    padding: [MARGIN.top, MARGIN.right, 0, 0],
    legend: { show: false },
    cursor: { show: false },
    scales: { x: { time: across.steps === undefined, range: [view.from, view.to] }, y: { range: [0, top] } },
    axes: [
      { ...axis(across), size: MARGIN.bottom, space: 64, grid: { show: false }, filter: clearOfEdge },
      { ...axis(up), size: MARGIN.left, space: 26 },
    ],
    series: [{}, ...layers.map(({ look, colour }) => LOOKS[look](colourOf(colour), colourOf(colour, 35)))],
  };
  // uPlot takes the width of bars from the distance between two values, so there is always one more.
  const xs = [...at, (at.at(-1) ?? 0) + (step || 1)];
  return new uPlot(options, [xs, ...layers.map(({ values }) => [...values, null])], holder);
}

/** A label at the very end of the axis would be cut off. */
const clearOfEdge: uPlot.Axis.Filter = (plot, ticks) =>
  ticks.map((tick) => (tick !== 0 && plot.valToPos(tick, 'x') > plot.width - MARGIN.left - 26 ? null : tick));

function highestOf(values: Series['values'], counts: (index: number) => boolean): number {
  return values.reduce<number>((most, value, index) => (counts(index) ? Math.max(most, value ?? 0) : most), 0);
}

function stacked(all: readonly Series[], leastBar: number): Series[] {
  const below: number[] = [];
  return all.map((series) => {
    if (series.look !== 'bars' && series.look !== 'area') return series;
    const values = series.values.map((value, index) => {
      if (series.look === 'bars' && !value) return null;
      return (below[index] = (below[index] ?? 0) + Math.max(value ?? 0, series.look === 'bars' ? leastBar : 0));
    });
    return { ...series, values };
  });
}

const NO_POINTS = { show: false };

/** A value with no neighbour makes no line, so it gets a dot. */
function lonePoints(colour: string): uPlot.Series.Points {
  const filter: uPlot.Series.Points.Filter = ({ data }, series) => {
    const values = Array.from(data[series] ?? []);
    const isSet = (index: number): boolean => typeof values[index] === 'number';
    return [...values.keys()].filter((index) => isSet(index) && !isSet(index - 1) && !isSet(index + 1));
  };
  return { show: true, size: 5, fill: colour, filter };
}

const LOOKS: Record<Series['look'], (colour: string, tint: string) => uPlot.Series> = {
  bars: (fill) => ({ fill, width: 0, points: NO_POINTS, paths: uPlot.paths.bars?.({ size: [0.78, Infinity, 2] }) }),
  area: (stroke, fill) => ({ stroke, fill, width: 1.75, points: NO_POINTS }),
  line: (stroke) => ({ stroke, width: 1.75, points: lonePoints(stroke) }),
  trace: (stroke) => ({ stroke, width: 1.75, spanGaps: true, points: { ...lonePoints(stroke), size: 3 } }),
  limit: (stroke) => ({ stroke, width: 1.25, dash: [5, 4], points: NO_POINTS }),
  points: (stroke) => ({ stroke, paths: () => null, points: { show: true, size: 9, fill: stroke } }),
};
