import type { Secret } from './secrets';

/** The environments that have a secret of their own for every one of these names, so that the project's do not reach them. */
export function environmentsOverriding(names: readonly string[], all: readonly Secret[]): string[] {
  const counts = new Map<string, number>();
  for (const { name, environment } of all)
    if (environment !== null && names.includes(name)) counts.set(environment, (counts.get(environment) ?? 0) + 1);
  return [...counts.keys()].filter((environment) => counts.get(environment) === names.length);
}

/** Of the secrets with these names, the one that was set last. A precondition on a change of several is held against it. */
export function newestSecret(secrets: readonly Secret[], names: readonly string[]): Secret | undefined {
  return secrets
    .filter(({ name }) => names.includes(name))
    .sort((a, b) => Date.parse(b.updatedAt) - Date.parse(a.updatedAt))[0];
}
