import type { Directives, Registered } from '@berthage/contracts';
import type { Address } from '../connection.js';

/** The cells of the memory that the two threads share. */
export const LATEST_MIB = 0;
export const PEAK_MIB = 1;
export const IS_BUSY = 2;

export interface MonitorSetup {
  address: Address;
  registered: Registered;
  cells: Int32Array;
}

export type MonitorMessage = { directives: Directives } | { fatal: string };
