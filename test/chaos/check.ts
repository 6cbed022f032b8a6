const isUnsafe = ({ policy }) => policy === 'default' || policy === 'hold';

/** Compares what Berthage says of a run with what the outside world saw. */
export function violationsOfRun(run, effects) {
  if (run.problem) return [`lost: ${run.id}`];
  if (run.endedAt === null) return [`stuck: ${run.id} is ${run.status}`];

  const found = [];
  const { moves } = run.input;
  for (const [at, move] of moves.entries()) {
    const own = effects.filter(({ name }) => name === move.name);
    const next = effects.filter(({ name }) => name === moves[at + 1]?.name);
    const violation = (kind) => found.push(`${kind}: ${move.name} of ${run.id}`);

    if (isUnsafe(move) && own.length > 1) violation('unsafe call ran twice');
    if (new Set(own.map(({ key }) => key)).size > 1) violation('key changed');
    // The next step's effect proves that this one had finished.
    if (next.length > 0 && own.at(-1)?.number > next[0].number) violation('finished step ran again');
    if (run.status !== 'completed') continue;
    const result = run.output[at];
    const expected = move.does === 'allocate' ? move.amount : own.at(-1)?.number;
    if (result !== 'unknown' && result !== expected) violation('result is not that of the last execution');
    if (next.some(({ saw }) => saw !== result)) violation('result changed after it was used');
  }
  return found;
}

/** Adds up the live workers whenever one started or a growth was reserved. */
export function violationsOfQuota(workers, quota, places, growths = []) {
  const holdsAt = (time, since, until) => since <= time && (until === null || until > time);
  return [...workers, ...growths].flatMap(({ id, workerId = id, createdAt: time }) => {
    const live = workers.filter(({ createdAt, exitedAt }) => holdsAt(time, createdAt, exitedAt));
    const grown = growths.filter(({ createdAt, endedAt }) => holdsAt(time, createdAt, endedAt));
    const sizesOf = (worker) => [
      worker.grownFrom ?? worker.size,
      ...grown.filter((growth) => growth.workerId === worker.id).map(({ size }) => size),
    ];
    const total = (resource) =>
      live.reduce((sum, worker) => sum + Math.max(...sizesOf(worker).map((size) => size[resource])), 0);
    const isOver = live.length > places || total('memoryMib') > quota.memoryMib || total('cpuMillis') > quota.cpuMillis;
    return isOver
      ? `quota passed: ${live.length} workers and ${total('memoryMib')} MiB when ${workerId} started or grew`
      : [];
  });
}

/** A late copy of a request that ended some attempts must be refused for each of them. */
export function violationsOfFence(original, { status, reply }) {
  if (status !== 200) return [];
  const refused = new Set(
    JSON.parse(reply).notices.flatMap(({ token, code }) => (code === 'STALE_ATTEMPT' ? token : [])),
  );
  return JSON.parse(original.body).writes.flatMap(({ token, end }) =>
    end && !refused.has(token) ? `stale write taken: ${token}` : [],
  );
}
