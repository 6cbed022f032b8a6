// With `stalls`, a run's call never ends on the worker that began the run, and ends at once on any other.
import { createHash, randomUUID } from 'node:crypto';
import { serve, tool, workflow } from '@berthage/sdk';

const worker = process.env.BERTHAGE_WORKER_ID;
const act = ({ stallsOn }) => (stallsOn === worker ? new Promise(() => undefined) : 'acted');
const tools = {
  idempotent_retry: tool('look_up', { recoveryPolicy: 'idempotent_retry' }, act),
  hold: tool('pay', { recoveryPolicy: 'hold' }, act),
};

const order = workflow('order', async ({ policy, stalls }, ctx) => {
  const { began, nonce } = await ctx.step('begin', () => ({ began: worker, nonce: randomUUID() }));
  const result = await ctx.call(tools[policy], { stallsOn: stalls ? began : null });
  const secret = await ctx.step('end', () => createHash('sha256').update(process.env.API_KEY).digest('hex'));
  return { nonce, result, secret };
});

await serve({ workflows: [order] });
