import type { Unit } from './units';

/** The name of a colour in base.css. */
export type Colour = 'good' | 'bad' | 'muted' | 'edge' | `series-${number}`;

export interface Series {
  label: string;
  colour: Colour;
  /** Bars and areas stand on those before them. A `trace` is a line that goes on across missing values. */
  look: 'bars' | 'area' | 'line' | 'trace' | 'limit' | 'points';
  values: (number | null)[];
}

export interface ChartData {
  across: Unit;
  up: Unit;
  /** Ascending. Each series has a value for each of these. */
  at: number[];
  /** If each value stands for a stretch, its width. `at` then has the middles. */
  step?: number;
  series: Series[];
}

/** The room around the plot, in pixels, which the canvas and what lies over it must agree on. */
export const MARGIN = { top: 18, right: 12, bottom: 26, left: 58 };
