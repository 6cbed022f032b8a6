import { expect } from 'vitest';

/** Runs `berthage doctor`, and gives each check as "status: detail" under its name. */
export async function doctor(site, args, env) {
  const { code, stdout } = await site.cli(['doctor', '--json', ...args], { env });
  const { healthy, checks } = JSON.parse(stdout);
  expect(code).toBe(healthy ? 0 : 1);
  for (const { status, fix } of checks) expect(fix === null).toBe(status === 'ok');
  return { healthy, ...Object.fromEntries(checks.map((check) => [check.name, `${check.status}: ${check.detail}`])) };
}

export const like = (pattern) => expect.stringMatching(pattern);
