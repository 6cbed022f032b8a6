import { type ReactNode, useCallback, useState } from 'react';

const HEIGHT = 240;
const MARGIN = { top: 22, right: 16, bottom: 26, left: 60 };
const PIXELS_PER_TICK = 90;

export interface Axis {
  from: number;
  to: number;
  /** The distances between ticks that read well, from small to large. */
  steps: readonly number[];
  format: (value: number) => string;
}

export interface Scales {
  x: (value: number) => number;
  y: (value: number) => number;
}

const MEMORY_STEPS = Array.from({ length: 20 }, (_, power) => 16 * 2 ** power);

/** In one unit from end to end. */
export function memoryAxis(to: number): Axis {
  return { from: 0, to, steps: MEMORY_STEPS, format: (mib) => (to < 1000 ? `${mib} MiB` : `${mib / 1024} GB`) };
}

function ticksOf({ from, to, steps }: Axis, most: number): number[] {
  const step = steps.find((one) => (to - from) / one <= most) ?? to - from;
  const first = Math.ceil(from / step) * step;
  return Array.from({ length: Math.floor((to - first) / step) + 1 }, (_, at) => first + at * step);
}

/** Axes and a grid as wide as its place. It is drawn in pixels, so that text keeps its size on a phone. */
export function Chart({
  label,
  across,
  up,
  children,
}: {
  label: string;
  across: Axis;
  up: Axis;
  children: (scales: Scales) => ReactNode;
}): ReactNode {
  const [width, setWidth] = useState(0);
  const measure = useCallback((element: HTMLDivElement) => {
    const observer = new ResizeObserver(() => setWidth(element.clientWidth));
    observer.observe(element);
    return () => observer.disconnect();
  }, []);
  const share = ({ from, to }: Axis, value: number): number => Math.min(1, Math.max(0, (value - from) / (to - from)));
  const x = (value: number): number => MARGIN.left + share(across, value) * (width - MARGIN.left - MARGIN.right);
  const y = (value: number): number =>
    HEIGHT - MARGIN.bottom - share(up, value) * (HEIGHT - MARGIN.top - MARGIN.bottom);
  return (
    <div ref={measure} className="chart">
      {width > 0 && (
        <svg width={width} height={HEIGHT} role="img" aria-label={label}>
          {ticksOf(up, 5).map((tick) => (
            <g key={tick}>
              <line className="grid" x1={x(across.from)} x2={x(across.to)} y1={y(tick)} y2={y(tick)} />
              <text x={MARGIN.left - 8} y={y(tick) + 4} textAnchor="end">
                {up.format(tick)}
              </text>
            </g>
          ))}
          {ticksOf(across, (width - MARGIN.left) / PIXELS_PER_TICK).map((tick) => (
            <text key={tick} x={x(tick)} y={HEIGHT - 6} textAnchor={x(tick) > width - 30 ? 'end' : 'middle'}>
              {across.format(tick)}
            </text>
          ))}
          {children({ x, y })}
        </svg>
      )}
    </div>
  );
}

/** An upright line. Its label is left out where it would run into the one before. */
export function Marks({
  at,
  scales: { x, y },
}: {
  at: { value: number; label: string; kind: string }[];
  scales: Scales;
}): ReactNode {
  const labelled: number[] = [];
  return at
    .toSorted((a, b) => b.value - a.value)
    .map(({ value, label, kind }) => {
      const hasRoom = x(value) < (labelled.at(-1) ?? Infinity);
      if (hasRoom) labelled.push(x(value) - 7 * label.length - 6);
      return (
        <g key={`${value} ${label}`} className={`mark ${kind}`}>
          <title>{label}</title>
          <line x1={x(value)} x2={x(value)} y1={MARGIN.top - 4} y2={y(0)} />
          {hasRoom && (
            <text x={x(value)} y={12} textAnchor="end">
              {label}
            </text>
          )}
        </g>
      );
    });
}
