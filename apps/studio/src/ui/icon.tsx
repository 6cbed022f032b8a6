import type { ReactNode } from 'react';

const RING = 'M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2';

/** Outlines on a grid of 16 by 16. */
const PATHS = {
  grid: 'M2.5 2.5h4.5v4.5h-4.5zM9 2.5h4.5v4.5H9zM2.5 9h4.5v4.5h-4.5zM9 9h4.5v4.5H9z',
  play: 'M4.5 2.8v10.4L13 8z',
  clock: `${RING}M8 5v3.2l2 1.3`,
  box: 'M8 1.8l5.5 3v6.4L8 14.2l-5.5-3V4.8zM2.5 4.8L8 8l5.5-3.2M8 8v6.2',
  chip: 'M4 4h8v8H4zM6.5 1.8V4M9.5 1.8V4M6.5 12v2.2M9.5 12v2.2M1.8 6.5H4M1.8 9.5H4M12 6.5h2.2M12 9.5h2.2',
  warning: 'M8 2.2l6.2 11H1.8zM8 6.5v3M8 11.3v.1',
  layers: 'M8 2l6 3.2-6 3.2-6-3.2zM2 8.2l6 3.2 6-3.2M2 11l6 3.2 6-3.2',
  lock: 'M3.5 7h9v6.5h-9zM5.5 7V5a2.5 2.5 0 0 1 5 0v2',
  person: 'M8 2.3a2.6 2.6 0 1 0 0 5.2 2.6 2.6 0 0 0 0-5.2M3 13.7c.3-2.7 2.2-4 5-4s4.7 1.3 5 4',
  key: 'M5 8a3 3 0 1 0 0 6 3 3 0 0 0 0-6M7.2 8.8L13.5 2.5M11 5l2 2',
  send: 'M14 2L2 6.8l4.8 2.4L9.2 14zM14 2L6.8 9.2',
  list: 'M5.5 4H14M5.5 8H14M5.5 12H14M2.3 4h.1M2.3 8h.1M2.3 12h.1',
  sliders: 'M2 5h12M2 11h12M5.5 3v4M10.5 9v4',
  search: 'M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9M10.4 10.4L14 14',
  tag: 'M2.3 2.3h5.4l6 6-5.4 5.4-6-6zM5.3 5.3h.1',
  dot: 'M8 5a3 3 0 1 0 0 6 3 3 0 0 0 0-6',
  bolt: 'M9 1.8L3.5 9H8l-1 5.2L12.5 7H8z',
  branch: 'M4 2v5a3 3 0 0 0 3 3h6M10 7l3 3-3 3',
  replay: 'M3 8a5 5 0 1 0 1.6-3.7L2.5 6.2M2.5 3v3.2h3.2',
  plus: 'M8 3.5v9M3.5 8h9',
  minus: 'M3.5 8h9',
  left: 'M10 3.5L5.5 8l4.5 4.5',
  right: 'M6 3.5L10.5 8 6 12.5',
  down: 'M3.5 6L8 10.5 12.5 6',
  whole: 'M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10',
};

export type IconName = keyof typeof PATHS;

export function Icon({ of }: { of: IconName }): ReactNode {
  return (
    <svg className="icon" viewBox="0 0 16 16" aria-hidden>
      <path d={PATHS[of]} />
    </svg>
  );
}
