import type { Measurement } from '@berthage/capacity';
import { type EstimateRequest, InputError, parseTypedCpu, parseTypedMemory, type Resources } from '@berthage/contracts';
import { argument } from '../arguments';

export type WorkersFlag = NonNullable<EstimateRequest['workers']>[number];
export type PodFlag = EstimateRequest['pods'][number];
export interface NodeFlag extends Resources {
  name: string;
  count: number | undefined;
  priceMicrosPerHour: number | undefined;
}

const MAY_BE_ZERO = { mayBeZero: true };

export const memory = argument((text) => parseTypedMemory(text));
export const memoryOrZero = argument((text) => parseTypedMemory(text, MAY_BE_ZERO));
export const cpu = argument((text) => parseTypedCpu(text));
export const cpuOrZero = argument((text) => parseTypedCpu(text, MAY_BE_ZERO));

/** For a flag that may be given several times. */
export function each<Value>(read: (text: string) => Value): (text: string, earlier?: Value[]) => Value[] {
  return (text, earlier = []) => [...earlier, read(text)];
}

function partsOf(text: string, pattern: RegExp, example: string): (string | undefined)[] {
  const match = pattern.exec(text.trim());
  if (match === null) throw new InputError(`It must be ${example}.`);
  return match.slice(1);
}

export const headroom = argument((text) => {
  const [half, percent] = partsOf(
    text,
    /^(?:(half)|(\d{1,3}) ?%?)$/i,
    'a whole percentage, such as 25% or 50%, or half',
  );
  return half ? 'half' : String(Number(percent));
});

export const ratio = argument((text) => Number(partsOf(text, /^([1-9]\d*(?:\.\d+)?)$/, 'a number of at least 1')[0]));

export const point = argument((text): Measurement => {
  const [transcript = '', peak = ''] = partsOf(text, /^([^=:]+)[=:]([^=:]+)$/, 'TRANSCRIPT=PEAK, such as 600Mi=2178Mi');
  return { transcriptMib: parseTypedMemory(transcript, MAY_BE_ZERO), peakMib: parseTypedMemory(peak) };
});

export const resources = argument((text): Resources => {
  const [cpuText = '', memoryText = ''] = partsOf(text, /^([^/]+)\/([^/]+)$/, 'CPU/MEMORY, such as 4/16Gi');
  return { cpuMillis: parseTypedCpu(cpuText), memoryMib: parseTypedMemory(memoryText) };
});

/** `CPU/MEMORY`, in which either may be `REQUEST..LIMIT`. */
function rangesOf(text: string): { request: Resources; limit: Resources | undefined } {
  const [low, high] = [text.replace(/\.\.[^/]*/g, ''), text.replace(/[^/]*\.\./g, '')];
  const [request, limit] = [resources(low), resources(high)];
  if (request.cpuMillis > limit.cpuMillis || request.memoryMib > limit.memoryMib)
    throw new InputError('The request comes first, and cannot be above the limit.');
  return { request, limit: low === high ? undefined : limit };
}

export const workers = argument((text): WorkersFlag => {
  const [count, size = ''] = partsOf(
    text,
    /^([1-9]\d*)\s*[x×]\s*(.+)$/i,
    'COUNTxSIZE, such as 10xsmall-2x or 10x500m/1Gi',
  );
  if (!size.includes('/')) return { count: Number(count), size };
  const { request, limit = request } = rangesOf(size);
  if (limit.cpuMillis !== request.cpuMillis)
    throw new InputError("Give one figure of CPU: a worker's limit follows from it.");
  return { count: Number(count), size: { ...limit, memoryRequestMib: request.memoryMib } };
});

const NAMED = /^(?:([^=]+)=)?(?:([1-9]\d*)\s*[x×])?([^@=]+)/i.source;

export const pod = argument((text): PodFlag => {
  const [name, count = 1, figures = ''] = partsOf(text, new RegExp(`${NAMED}$`, 'i'), '[NAME=][COUNTx]CPU/MEMORY');
  return { name: name ?? figures, count: Number(count), ...rangesOf(figures) };
});

export const node = argument((text): NodeFlag => {
  const pattern = new RegExp(`${NAMED}(?:@(\\d+(?:\\.\\d+)?))?$`, 'i');
  const [name, count, figures = '', price] = partsOf(text, pattern, '[NAME=][COUNTx]CPU/MEMORY[@PRICE]');
  return {
    name: name ?? figures,
    ...resources(figures),
    count: count === undefined ? undefined : Number(count),
    priceMicrosPerHour: price === undefined ? undefined : Math.round(Number(price) * 1e6),
  };
});
