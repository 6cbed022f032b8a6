import {
  allowedPeakMib,
  describeHeadroom,
  estimatePeak,
  type Measurement,
  roundUp,
  withHeadroom,
} from '@berthage/capacity';
import { memoryQuantity } from '@berthage/contracts';
import type { Context } from '../context';
import { UsageFailure } from '../failure';
import { fields } from '../terminal/text';
import { fromFlags, print } from './files';

interface HeadroomOptions {
  peak?: number;
  point?: Measurement[];
  transcript?: number;
  rule: string;
  step?: number;
  memory?: number;
  allocatableMemory?: number;
}

const BASIS = {
  measured: 'measured',
  interpolated: 'estimated, between the measured points',
  extrapolated: 'estimated, beyond the measured points: measure it before you rely on it',
};

export function headroom(context: Context, options: HeadroomOptions): void {
  const { peak, point, transcript, rule, step = 1, allocatableMemory } = options;
  const estimate = point && transcript ? fromFlags(() => estimatePeak(point, transcript)) : undefined;
  const peakMib = estimate?.peakMib ?? Math.ceil(peak ?? 0);
  if (peakMib === 0) throw new UsageFailure('Give --peak, or --transcript with two or more of --point.');

  const memoryMib = Math.ceil(options.memory ?? roundUp(withHeadroom(peakMib, rule), step));
  const marginMib = allowedPeakMib(memoryMib, rule) - peakMib;
  const { basis = 'measured', line = null } = estimate ?? {};
  const workersPerNode = allocatableMemory === undefined ? null : Math.floor(allocatableMemory / memoryMib);
  const body = { memoryMib, peakMib, rule, marginMib, estimated: basis !== 'measured', basis, line, workersPerNode };
  print(context, body, () =>
    fields({
      Peak: `${memoryQuantity(peakMib)} (${BASIS[basis]})`,
      Line:
        line &&
        `${Math.round(line.interceptMib)}Mi + ${line.slope} × transcript, within ${Math.ceil(line.maxErrorMib)}Mi of every point`,
      Memory: `${memoryQuantity(memoryMib)}, ${marginMib < 0 ? 'too little ' : ''}for ${describeHeadroom(rule)}`,
      Margin: `the peak ${marginMib < 0 ? 'must fall' : 'can grow'} by ${Math.abs(marginMib)}Mi`,
      'Workers per node': workersPerNode?.toString(),
    }),
  );
  if (marginMib < 0) context.markFailed();
}
