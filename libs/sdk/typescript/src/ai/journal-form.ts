// A model's answer holds dates, URLs and the bytes of files, which JSON alone would not give back.

const TAG = '$berthage';

export function toJournal(value: unknown): unknown {
  if (value instanceof Date) return { [TAG]: 'date', value: value.getTime() };
  if (value instanceof URL) return { [TAG]: 'url', value: value.href };
  if (value instanceof Uint8Array) return { [TAG]: 'bytes', value: Buffer.from(value).toString('base64') };
  return mapMembers(value, toJournal);
}

export function fromJournal(recorded: unknown): unknown {
  const { [TAG]: tag, value } = (recorded ?? {}) as Record<string, unknown>;
  if (tag === 'date') return new Date(value as number);
  if (tag === 'url') return new URL(value as string);
  if (tag === 'bytes') return new Uint8Array(Buffer.from(value as string, 'base64'));
  return mapMembers(recorded, fromJournal);
}

function mapMembers(value: unknown, convert: (member: unknown) => unknown): unknown {
  if (Array.isArray(value)) return value.map(convert);
  if (typeof value !== 'object' || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, convert(member)]));
}
