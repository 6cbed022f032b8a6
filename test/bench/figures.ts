export const quantile = (values, share) => values.toSorted((a, b) => a - b)[Math.floor(share * (values.length - 1))];

export const median = (values) => quantile(values, 0.5);

export async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/**
 * The median of each figure that `measure` gives for each contender, after a round to warm up. The contenders take
 * turns, so that drift in the machine hits all of them.
 */
export async function inTurns(contenders, measure, rounds = 3) {
  const results = contenders.map(() => []);
  for (let round = 0; round <= rounds; round++)
    for (const [at, contender] of contenders.entries()) results[at].push(await measure(contender));
  return results.map(([, ...counted]) =>
    Object.fromEntries(Object.keys(counted[0]).map((name) => [name, median(counted.map((result) => result[name]))])),
  );
}

/** `atLeast` and `atMost` bound the ratio. A row with neither is there to compare with. */
export function row(measure, value, reference, { atLeast, atMost } = {}) {
  const round = (number) => Number(number.toPrecision(3));
  const ratio = value / reference;
  const mustReach = atLeast ?? atMost ?? null;
  return {
    measure,
    value: round(value),
    reference: round(reference),
    ratio: round(ratio),
    mustReach,
    met: mustReach === null ? null : atLeast ? ratio >= atLeast : ratio <= atMost,
  };
}
