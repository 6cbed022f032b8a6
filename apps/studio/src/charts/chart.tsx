import { type KeyboardEvent, type PointerEvent, type ReactNode, useCallback, useState } from 'react';
import { Loading } from '../ui/loaded';
import { Plot } from './plot';
import { type ChartData, type Colour, MARGIN, type Series } from './series';
import { percent, type Range, shareAtPointer, shareOf, useDragToZoom, valueAt, type Zoom } from './zoom';

const MAX_READ_OUT = 8;
const PX_PER_LETTER = 6.5;

/** An upright line. */
export interface Mark {
  at: number;
  label: string;
  isStressed: boolean;
}

interface Props {
  /** What the chart shows, in a sentence. */
  label: string;
  data: ChartData;
  zoom: Zoom;
  marks?: readonly Mark[];
  height?: number;
}

/**
 * uPlot draws, and an element over it takes the input, because uPlot itself knows only the mouse. That element is a slider, so
 * a screen reader says the values as the arrow keys move along them.
 */
export function Chart({ label, data, zoom, marks = [], height = 240 }: Props): ReactNode {
  const { view } = zoom;
  const [width, setWidth] = useState(0);
  const measure = useCallback((element: HTMLDivElement) => {
    const observer = new ResizeObserver(() => setWidth(element.clientWidth));
    observer.observe(element);
    return () => observer.disconnect();
  }, []);
  const { marked, handlers } = useDragToZoom(zoom);
  const [pointedAt, point] = useState<number>();
  const index = nearest(data.at, Math.min(view.to, Math.max(view.from, pointedAt ?? view.to)));
  const at = data.at[index] ?? view.to;
  const readOut = readOutAt(data, index);

  const followPointer = (event: PointerEvent): void => point(valueAt(view, shareAtPointer(event)));
  const moveTo = (wanted: number): void => {
    const value = data.at[Math.min(data.at.length - 1, Math.max(0, wanted))] ?? at;
    if (zoom.isZoomed && (value < view.from || value > view.to)) zoom.pan(value - valueAt(view, 0.5));
    point(value);
  };
  const keys: Partial<Record<string, () => void>> = {
    ArrowLeft: () => moveTo(index - 1),
    ArrowRight: () => moveTo(index + 1),
    PageDown: () => moveTo(index - 10),
    PageUp: () => moveTo(index + 10),
    Home: () => moveTo(0),
    End: () => moveTo(Infinity),
    '+': () => zoom.scale(0.5, at),
    '=': () => zoom.scale(0.5, at),
    '-': () => zoom.scale(2, at),
    Escape: () => zoom.show(),
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    const act = keys[event.key];
    if (act === undefined || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    act();
  };

  return (
    <div ref={measure} className="chart" style={{ height }}>
      {width > 0 ? <Plot label={label} data={data} view={view} width={width} height={height} /> : <Loading />}
      <div
        className="chart-input"
        style={MARGIN}
        role="slider"
        tabIndex={0}
        aria-label={`${label}. Plus and minus zoom.`}
        aria-valuemin={0}
        aria-valuemax={Math.max(0, data.at.length - 1)}
        aria-valuenow={index}
        aria-valuetext={[readOut.title, ...readOut.rows.map((row) => `${row.label} ${row.text}`)].join('; ')}
        {...handlers}
        onPointerEnter={followPointer}
        onPointerMoveCapture={followPointer}
        onPointerLeave={({ pointerType }) => pointerType === 'mouse' && point(undefined)}
        onFocus={() => point((before) => before ?? at)}
        onBlur={() => point(undefined)}
        onKeyDown={onKeyDown}
      >
        <Marks marks={marks} view={view} widthPx={width - MARGIN.left - MARGIN.right} />
        {marked && (
          <div className="marked" style={{ left: percent(marked.from), width: percent(marked.to - marked.from) }} />
        )}
        {pointedAt !== undefined && <ReadOut {...readOut} share={Math.min(1, Math.max(0, shareOf(view, at)))} />}
      </div>
    </div>
  );
}

function nearest(values: readonly number[], to: number): number {
  const distance = (index: number): number => Math.abs((values[index] ?? Infinity) - to);
  return values.reduce((best, _, index) => (distance(index) < distance(best) ? index : best), 0);
}

interface Values {
  title: string;
  rows: (Series & { text: string })[];
}

function readOutAt({ across, up, at, step, series }: ChartData, index: number): Values {
  const middle = at[index] ?? 0;
  const ends = step === undefined ? [middle] : [middle - step / 2, middle + step / 2];
  return {
    // The end of a stretch of time need not repeat the day.
    title: ends
      .map(across.format)
      .join(' to ')
      .replace(/^(.+, )(.+ to )\1/, '$1$2'),
    rows: series.flatMap((one) => {
      const value = one.values[index] ?? null;
      return value === null ? [] : { ...one, text: up.format(value) };
    }),
  };
}

function ReadOut({ title, rows, share }: Values & { share: number }): ReactNode {
  return (
    <>
      <div className="crosshair" style={{ left: percent(share) }} />
      <div className="read-out" style={{ left: percent(share), translate: percent(-share) }}>
        <strong>{title}</strong>
        {rows.slice(0, MAX_READ_OUT).map(({ label, colour, look, text }, at) => (
          <div key={at}>
            <Swatch colour={colour} isLimit={look === 'limit'} /> <span className="clipped">{label}</span> {text}
          </div>
        ))}
        {rows.length > MAX_READ_OUT && <small>and {rows.length - MAX_READ_OUT} more</small>}
        {rows.length === 0 && <small>Nothing was measured.</small>}
      </div>
    </>
  );
}

/** A label is left out where it would run into the one to its right. */
function Marks({ marks, view, widthPx }: { marks: readonly Mark[]; view: Range; widthPx: number }): ReactNode {
  const labelStarts: number[] = [];
  return marks
    .filter(({ at }) => at >= view.from && at <= view.to)
    .sort((a, b) => b.at - a.at)
    .map(({ at, label, isStressed }) => {
      const px = shareOf(view, at) * widthPx;
      const hasRoom = px < (labelStarts.at(-1) ?? Infinity);
      if (hasRoom) labelStarts.push(px - PX_PER_LETTER * (label.length + 1));
      return (
        <div key={`${at} ${label}`} className={isStressed ? 'mark stressed' : 'mark'} style={{ left: px }}>
          {hasRoom && <span>{label}</span>}
        </div>
      );
    });
}

export function Swatch({ colour, isLimit }: { colour: Colour; isLimit?: boolean }): ReactNode {
  return <i className={isLimit ? 'swatch limit' : 'swatch'} style={{ color: `var(--${colour})` }} />;
}
