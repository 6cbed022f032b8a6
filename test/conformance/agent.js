// The agent that the conformance suite drives. docs/reference/worker-protocol.md describes it, for other languages.
import { AsyncLocalStorage } from 'node:async_hooks';
import { spawn } from 'node:child_process';
import { ChildRunError, serve, tool, UnknownOutcomeError, WaitTimeoutError, workflow } from '@berthage/sdk';

const ambient = new AsyncLocalStorage();

async function tell(body, signal) {
  const url = `${process.env.CONFORMANCE_URL}/effect`;
  return (
    await fetch(url, { method: 'POST', body: JSON.stringify({ ...body, context: ambient.getStore() }), signal })
  ).json();
}

async function perform({ name, does, command, emits = [] }, { idempotencyKey: key, tryNumber, signal, emit }) {
  for (const value of emits) emit(value);
  if (command) spawn('sh', ['-c', command], { stdio: 'ignore' });
  if (does === 'forget') void Promise.reject(new Error('audit down'));
  if (does === 'ignore') await new Promise((resolve) => setTimeout(resolve, 600_000));
  if (does === 'block') for (;;);
  const answer = await tell({ name, key, tryNumber }, signal);
  if ('error' in answer) throw new Error(answer.error, answer.cause && { cause: new Error(answer.cause) });
  if (does === 'spin') for (;;);
  if (does === 'exit') process.exit(3);
  return does === 'bytes' ? Buffer.from(answer.value) : answer.value;
}

function take(move, ctx) {
  const { name, policy, input, maxAttempts, checks, timeout } = move;
  const retry = maxAttempts && { maxAttempts, delayMs: move.delayMs ?? 1 };
  if (move.waits === 'sleep') return ctx.sleep(name, move.time);
  if (move.waits === 'signal') return ctx.waitFor(name, { timeout: move.time });
  if (move.waits === 'child') return ctx.run(name, input, move.options);
  if (move.does === 'nest') return ctx.step(name, () => ctx.step('inner', () => 1));
  if (policy === undefined) return ctx.step(name, (call) => perform(move, call), { retry, timeout });

  const check = async (_, call) => {
    const answer = await tell({ name: `check ${name}`, key: call.idempotencyKey });
    return 'value' in answer ? { result: answer.value } : undefined;
  };
  const options = { recoveryPolicy: policy, retry, timeout, check: checks ? check : undefined };
  return ctx.call(
    tool(name, options, (_, call) => perform(move, call)),
    input ?? name,
  );
}

const shown = (result) => (Buffer.isBuffer(result) ? `bytes ${result}` : result);

async function play(moves, ctx) {
  const results = [];
  for (const move of moves) {
    try {
      if (move.together) results.push(await Promise.all(move.together.map((branch) => play(branch, ctx))));
      else if (move.race) results.push(await Promise.race(move.race.map((branch) => play(branch, ctx))));
      else if (move.detached) void take(move, ctx);
      else results.push(shown(await ambient.run(move.context, take, move, ctx)));
    } catch (error) {
      if (!move.catches) throw error;
      const because = error.cause ? ` because ${error.cause.message}` : '';
      if (error instanceof WaitTimeoutError) results.push('timed out');
      else if (error instanceof ChildRunError) results.push(`child ${error.runId} ${error.code}`);
      else results.push(error instanceof UnknownOutcomeError ? 'unknown' : `caught ${error.message}${because}`);
    }
  }
  return results;
}

await serve({ workflows: [workflow('script', play)] });
