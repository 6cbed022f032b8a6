import type { AuditEntry } from './access';

/** These only say again what the entry's actor, project, target and time say. */
const REPEATED = ['id', 'projectId', 'createdBy', 'createdAt'];

/** The fields that differ, in a line: `size: micro → small-1x`. */
export function describeAuditedChange(entry: AuditEntry): string {
  const [before = {}, after = {}] = [entry.before, entry.after].map(
    (state) => (state ?? {}) as Record<string, unknown>,
  );
  const shown = (value: unknown): string => (typeof value === 'string' ? value : JSON.stringify(value ?? null));
  const valuesOf = (field: string): string[] =>
    [before, after].flatMap((state) => (field in state ? shown(state[field]) : []));
  return Object.keys({ ...before, ...after })
    .filter((field) => !REPEATED.includes(field) && shown(before[field]) !== shown(after[field]))
    .map((field) => `${field}: ${valuesOf(field).join(' → ')}`)
    .join(', ');
}
