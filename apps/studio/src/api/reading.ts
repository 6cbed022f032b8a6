/**
 * What Studio knows of something that it has asked the server for. There is no `data` until the type says so, which keeps a page
 * from drawing "not known" as "none". `<Loaded>` draws all four states, and is how a page should get at the data.
 */
export type Reading<Data> = { refresh: () => void } & (
  | { state: 'loading' }
  | { state: 'failed'; error: Error }
  | { state: 'fresh'; data: Data }
  /** The data was read at `readAt`. Since then a request has failed, or is overdue. */
  | { state: 'stale'; data: Data; readAt: number; error: Error }
);

/**
 * The data, for a place that claims nothing while it is missing, such as a page's title. The same reading must also be drawn
 * with `<Loaded>`, so that its failure is seen.
 */
export function lastKnown<Data>(reading: Reading<Data>): Data | undefined {
  return reading.state === 'fresh' || reading.state === 'stale' ? reading.data : undefined;
}

export function failureOf(reading: Reading<unknown>): Error | undefined {
  return reading.state === 'failed' || reading.state === 'stale' ? reading.error : undefined;
}

/** Several readings as one, which is as good as the worst of them. */
export function together<All extends unknown[]>(...readings: { [At in keyof All]: Reading<All[At]> }): Reading<All> {
  const all: Reading<unknown>[] = readings;
  const refresh = (): void => all.forEach((reading) => reading.refresh());
  const missing = all.find(({ state }) => state === 'failed') ?? all.find(({ state }) => state === 'loading');
  if (missing) return { ...(missing as Reading<never>), refresh };
  const data = all.map(lastKnown) as All;
  const [oldest] = all.filter((reading) => reading.state === 'stale').sort((a, b) => a.readAt - b.readAt);
  return oldest ? { ...oldest, data, refresh } : { state: 'fresh', data, refresh };
}
