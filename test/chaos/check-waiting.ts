/** Compares a run of the workflow `patient` with its input, with what the outside world saw, and with its children. */
export function violationsOfPatientRun(run, effects, children) {
  if (run.problem) return [`lost: ${run.id}`];
  if (run.endedAt === null) return [`stuck: ${run.id} is ${run.status}, and waits for ${run.waitingFor}`];

  const found = [];
  const violation = (kind) => found.push(`${kind}: ${run.id}`);
  const { input, output } = run;
  const [before, after] = ['before', 'after'].map((step) => effects.filter(({ name }) => name === step));
  if (after.length > 0 && after[0].at - before[0].at < input.sleepMs) violation('woke early');
  if (after.length > 0 && before.at(-1).number > after[0].number) violation('step before a sleep ran again');
  if (children.length > input.children.length) violation('child started twice');
  if (children.some(({ endedAt }) => endedAt === null)) violation('child outlived its parent');
  if (run.status !== 'completed') return found;

  // The signals' values count up from 0.
  const { answers, results } = output;
  if (new Set(answers).size < answers.length) violation('signal taken twice');
  else if (answers.length !== input.signals || answers.some((value, at) => value !== at))
    violation('signal lost or out of order');
  const hasOwnResult = (_, at) =>
    results[at]?.place === at && children.some(({ id, status }) => id === results[at].runId && status === 'completed');
  if (!input.children.every(hasOwnResult)) violation('child’s result lost');
  return found;
}

/** A schedule with one tick starts one run. If the server never confirmed the tick, it may start none. */
export function violationsOfTick({ name, at, isPromised }, runs) {
  if (runs.length > 1) return [`tick doubled: ${name}`];
  const [run] = runs;
  if (run === undefined) return isPromised ? [`tick lost: ${name}`] : [];
  if (run.createdAt < at) return [`tick came early: ${name}`];
  return run.endedAt === null ? [`stuck: ${run.id} of ${name} is ${run.status}`] : [];
}

/** Each span is a time in which a run's code was at work, by the workers' clock. */
export function mostAtOnce(spans) {
  const changes = spans.flatMap(({ from, to }) => [
    [from, 1],
    [to, -1],
  ]);
  let [open, most] = [0, 0];
  for (const [, change] of changes.sort((a, b) => a[0] - b[0] || a[1] - b[1])) most = Math.max(most, (open += change));
  return most;
}

export function violationsOfLimits(spans, { perKey, total }) {
  const beyond = (limit, what, some) =>
    mostAtOnce(some) > limit ? [`${what} limit exceeded: ${mostAtOnce(some)} runs at once, of ${limit}`] : [];
  const ofKey = (key) => spans.filter(({ limitKey }) => limitKey === key);
  const keys = [...new Set(spans.map(({ limitKey }) => limitKey))];
  return [...beyond(total, 'total', spans), ...keys.flatMap((key) => beyond(perKey, `key ${key}’s`, ofKey(key)))];
}
