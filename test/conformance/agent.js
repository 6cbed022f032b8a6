// The agent that the conformance suite drives. docs/worker-protocol.md describes it, for other languages.
import { serve, tool, UnknownOutcomeError, workflow } from '@berthage/sdk';

async function tell(body, signal) {
  const url = `${process.env.CONFORMANCE_URL}/effect`;
  return (await fetch(url, { method: 'POST', body: JSON.stringify(body), signal })).json();
}

async function perform({ name, does }, { idempotencyKey: key, tryNumber, signal }) {
  const answer = await tell({ name, key, tryNumber }, signal);
  if ('error' in answer) throw new Error(answer.error);
  if (does === 'spin') for (;;);
  return answer.value;
}

function take(move, ctx) {
  const { name, policy, input, maxAttempts, checks } = move;
  const retry = maxAttempts && { maxAttempts, delayMs: 1 };
  if (move.does === 'nest') return ctx.step(name, () => ctx.step('inner', () => 1));
  if (policy === undefined) return ctx.step(name, (call) => perform(move, call), { retry });

  const check = async (_, call) => {
    const answer = await tell({ name: `check ${name}`, key: call.idempotencyKey });
    return 'value' in answer ? { result: answer.value } : undefined;
  };
  const options = { recoveryPolicy: policy, retry, check: checks ? check : undefined };
  return ctx.call(
    tool(name, options, (_, call) => perform(move, call)),
    input ?? name,
  );
}

async function play(moves, ctx) {
  const results = [];
  for (const move of moves) {
    try {
      if (move.together) results.push(await Promise.all(move.together.map((branch) => play(branch, ctx))));
      else if (move.detached) void take(move, ctx);
      else results.push(await take(move, ctx));
    } catch (error) {
      if (!move.catches) throw error;
      results.push(error instanceof UnknownOutcomeError ? 'unknown' : `caught ${error.message}`);
    }
  }
  return results;
}

await serve({ workflows: [workflow('script', play)] });
