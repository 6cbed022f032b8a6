import { type DOMAttributes, type PointerEvent, type ReactNode, useState } from 'react';
import { Icon, type IconName } from '../ui/icon';

/** A shorter drag is a click or a tap. */
const LEAST_DRAG_PX = 12;

export interface Range {
  from: number;
  to: number;
}

export interface Zoom {
  view: Range;
  isZoomed: boolean;
  /** Without a range, it shows the whole. */
  show: (range?: Range) => void;
  /** A factor below 1 zooms in. The value `around` keeps its place. */
  scale: (factor: number, around?: number) => void;
  pan: (by: number) => void;
}

export const shareOf = ({ from, to }: Range, value: number): number => (value - from) / (to - from);
export const valueAt = ({ from, to }: Range, share: number): number => from + share * (to - from);
export const percent = (share: number): string => `${100 * share}%`;

/** Which part of `whole` is in sight. The part stays where it is while live data makes the whole grow. */
export function useZoom(whole: Range, leastSpan: number): Zoom {
  const [chosen, show] = useState<Range>();
  const wholeSpan = whole.to - whole.from;
  const span = chosen ? Math.min(wholeSpan, Math.max(leastSpan, chosen.to - chosen.from)) : wholeSpan;
  const start = chosen ? valueAt(chosen, 0.5) - span / 2 : whole.from;
  const from = Math.max(whole.from, Math.min(start, whole.to - span));
  const to = from + span;
  return {
    view: { from, to },
    isZoomed: span < wholeSpan,
    show,
    scale: (factor, around = from + span / 2) =>
      show(
        span * factor >= wholeSpan
          ? undefined
          : { from: around - (around - from) * factor, to: around + (to - around) * factor },
      ),
    pan: (by) => show({ from: from + by, to: to + by }),
  };
}

/** How far across its element the pointer is, from 0 to 1. */
export function shareAtPointer({ clientX, currentTarget }: PointerEvent): number {
  const { left, width } = currentTarget.getBoundingClientRect();
  return Math.min(1, Math.max(0, (clientX - left) / width));
}

/** Dragging with a mouse or a finger marks a part, and letting go zooms to it. `marked` is in shares of the width. */
export function useDragToZoom({ view, show }: Zoom): { marked?: Range; handlers: DOMAttributes<HTMLElement> } {
  const [drag, setDrag] = useState<{ startPx: number; start: number; end?: number }>();
  const marked =
    drag?.end === undefined ? undefined : { from: Math.min(drag.start, drag.end), to: Math.max(drag.start, drag.end) };
  return {
    marked,
    handlers: {
      onPointerDown(event) {
        if (event.button !== 0) return;
        event.currentTarget.setPointerCapture(event.pointerId);
        setDrag({ startPx: event.clientX, start: shareAtPointer(event) });
      },
      onPointerMove(event) {
        if (drag === undefined) return;
        const isFar = Math.abs(event.clientX - drag.startPx) >= LEAST_DRAG_PX;
        setDrag({ ...drag, end: isFar ? shareAtPointer(event) : undefined });
      },
      onPointerUp() {
        if (marked) show({ from: valueAt(view, marked.from), to: valueAt(view, marked.to) });
        setDrag(undefined);
      },
      onPointerCancel: () => setDrag(undefined),
      onDoubleClick: () => show(),
    },
  };
}

/** Buttons that have nothing to do stay in their place, so that the keyboard's focus is never on one that vanishes. */
export function ZoomButtons({ zoom: { view, isZoomed, show, scale, pan } }: { zoom: Zoom }): ReactNode {
  const half = (view.to - view.from) / 2;
  const buttons: [string, IconName, () => void][] = [
    ['Move left', 'left', () => pan(-half)],
    ['Move right', 'right', () => pan(half)],
    ['Zoom out', 'minus', () => scale(2)],
    ['Zoom in', 'plus', () => scale(0.5)],
    ['Zoom to fit', 'whole', () => show()],
  ];
  return (
    <div className="zoom">
      {buttons.map(([label, icon, act]) => {
        const isIdle = !isZoomed && icon !== 'plus';
        return (
          <button
            key={label}
            type="button"
            title={label}
            aria-label={label}
            aria-disabled={isIdle}
            tabIndex={isIdle ? -1 : 0}
            onClick={isIdle ? undefined : act}
          >
            <Icon of={icon} />
          </button>
        );
      })}
    </div>
  );
}
