import { type FieldError, GITHUB_ACTIONS, GITLAB, type Trust } from '@berthage/contracts';

type Conditions = Trust['claims'];

/** A repository's name can be given up and taken by someone else, so a trust must state these ids, which cannot. */
const REQUIRED_IDS: Record<string, readonly string[]> = {
  [GITHUB_ACTIONS]: ['repository_id', 'repository_owner_id'],
  [GITLAB]: ['project_id', 'namespace_id'],
};

/** Every token of an issuer can have these, so they single out no job. */
const COMMON_CLAIMS = new Set(['iss', 'aud', 'exp', 'nbf', 'iat', 'jti']);
const MAX_CONDITIONS = 20;

/** What is wrong with conditions that would let in jobs of other people. */
export function conditionErrors(issuer: string, conditions: Conditions): FieldError[] {
  const names = Object.keys(conditions);
  if (names.length > MAX_CONDITIONS) return [{ field: 'claims', message: `must be at most ${MAX_CONDITIONS}` }];
  const faults = (REQUIRED_IDS[issuer] ?? []).flatMap((name) => {
    const values = conditions[name];
    if (values?.every((value) => /^\d+$/.test(value))) return [];
    const message = values ? 'must be the number, not the name' : 'is required, since a name can pass to someone else';
    return { field: `claims.${name}`, message };
  });
  if (faults.length > 0 || names.some((name) => !COMMON_CLAIMS.has(name))) return faults;
  return [{ field: 'claims', message: 'must say whose jobs are meant, or every job of the issuer would be let in' }];
}

/** The first condition that the token's claims do not meet. */
export function unmetCondition(conditions: Conditions, claims: Record<string, unknown>): string | undefined {
  const meets = (value: unknown, allowed: readonly string[]): boolean =>
    ['string', 'number', 'boolean'].includes(typeof value) && allowed.includes(String(value));
  return Object.entries(conditions).find(([name, allowed]) => !meets(claims[name], allowed))?.[0];
}
