// The workflow `script` does what its input says, so that each test can script the run it needs.
import { request } from 'node:http';
import { json } from 'node:stream/consumers';
import { tool, UnknownOutcomeError, workflow } from '@berthage/sdk';
import { behaviours } from './behaviours.js';
import { prefix } from './version.js';

// Loading `fetch` would cost each worker a third of its CPU time, and the tests start hundreds.
export function tell(world, path, body, signal) {
  return new Promise((resolve, reject) => {
    request(`${world}${path}`, { method: 'POST', agent: false, signal }, (response) => resolve(json(response)))
      .on('error', reject)
      .end(JSON.stringify(body));
  });
}

async function perform(world, { name, gate, does, amount, saw, emits = [] }, call) {
  for (const value of emits) call.emit(value);
  const { runId, idempotencyKey: key, tryNumber } = call;
  const effect = { name, gate, runId, key, tryNumber, workerId: process.env.BERTHAGE_WORKER_ID, saw };
  const { number } = await tell(world, '/effect', effect, call.signal);
  return does === undefined ? number : behaviours[does](amount, { ...call, number });
}

function take(world, move, ctx) {
  const { policy, retry, checks } = move;
  const name = prefix + move.name;
  if ('sleep' in move) return ctx.sleep(name, move.sleep?.until ? new Date(move.sleep.until) : move.sleep);
  if (move.waitFor) return ctx.waitFor(move.waitFor, move.options);
  if (move.child) return ctx.run(workflows[0], { world, moves: move.child }, move.options);
  if (move.race) return Promise.race(move.race.map((branch) => play(world, branch, ctx)));
  if (move.fanOut) return Promise.all(Array.from({ length: move.fanOut }, (_, at) => ctx.run(workflows[1], at)));
  if (policy === undefined)
    return ctx.step(name, (call) => (move.nests ? ctx.step('inner', () => 1) : perform(world, move, call)), { retry });

  const check = async (_, call) => {
    const { found } = await tell(world, '/check', { key: checks === 'finds' ? call.idempotencyKey : 'none' });
    return found && { result: found.number };
  };
  const options = { recoveryPolicy: policy === 'default' ? undefined : policy, retry, check: checks && check };
  return ctx.call(
    tool(name, options, (_, call) => perform(world, move, call)),
    move.randomInput ? Math.random() : (move.input ?? move.name),
  );
}

async function play(world, moves, ctx) {
  const results = [];
  for (const move of moves) {
    try {
      const result = await (move.together
        ? Promise.all(move.together.map((branch) => play(world, branch, ctx)))
        : take(world, { ...move, saw: results.at(-1) }, ctx));
      results.push(
        move.described
          ? `${typeof result} ${Buffer.from(JSON.stringify(result) ?? 'undefined').toString('utf8', 0, 40)}`
          : result,
      );
    } catch (error) {
      if (move.onError) await play(world, move.onError, ctx);
      if (!move.catches) throw error;
      results.push(error instanceof UnknownOutcomeError ? 'unknown' : `${error.name}: ${error.message}`);
    }
  }
  return results;
}

export const workflows = [
  workflow('script', ({ world, moves }, ctx) => play(world, moves, ctx)),
  workflow('echo', (input, ctx) => ctx.step('echo', () => input)),
];
