import { times } from '../support/wait';

/** The samples of `/metrics`, by name and labels. */
export async function scrape({ url }, token) {
  const answer = await fetch(`${url}/metrics`, { headers: token && { authorization: `Bearer ${token}` } });
  const text = await answer.text();
  if (!answer.ok) throw new Error(text);
  const samples = text.split('\n').filter((line) => line !== '' && !line.startsWith('#'));
  return Object.fromEntries(samples.map((line) => [line.split(' ')[0], Number(line.split(' ')[1])]));
}

export async function readiness({ url }) {
  const answer = await fetch(`${url}/readyz`);
  const { jobs, detail } = await answer.json();
  return `${answer.status} ${jobs ?? detail}`;
}

export const logLines = ({ log }) =>
  log
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line));

/** Keeps `width` calls of `one` in flight. `stop` resolves when they have ended, and rejects if any did. */
export function steadyLoad(width, one) {
  let isStopped = false;
  const load = { done: 0 };
  const ended = Promise.all(
    times(width, async () => {
      for (; !isStopped; load.done++) await one();
    }),
  );
  ended.catch(() => (isStopped = true));
  return Object.assign(load, { stop: () => ((isStopped = true), ended) });
}
