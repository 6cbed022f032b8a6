// With `stalls`, a run's call never ends on the worker that began the run, and ends at once on any other.
import { createHash, randomUUID } from 'node:crypto';
import { serve, tool, workflow } from '@berthage/sdk';

const worker = process.env.BERTHAGE_WORKER_ID;
const act = ({ stallsOn }) => (stallsOn === worker ? new Promise(() => undefined) : 'acted');
const tools = {
  idempotent_retry: tool('look_up', { recoveryPolicy: 'idempotent_retry' }, act),
  hold: tool('pay', { recoveryPolicy: 'hold' }, act),
};

const order = workflow('order', { concurrency: { perKey: 1 } }, async ({ policy, stalls }, ctx) => {
  const { began, nonce } = await ctx.step('begin', () => ({ began: worker, nonce: randomUUID() }));
  const result = await ctx.call(tools[policy], { stallsOn: stalls ? began : null });
  const secret = await ctx.step('end', () => createHash('sha256').update(process.env.API_KEY).digest('hex'));
  return { nonce, result, secret };
});

const approval = workflow('approval', (_, ctx) => ctx.waitFor('approval'));

const review = workflow('review', async (_, ctx) => {
  const nonce = await ctx.step('draft', ({ emit }) => {
    emit('drafting');
    return randomUUID();
  });
  return { nonce, approval: await ctx.run(approval, null), note: await ctx.waitFor('note') };
});

const nap = workflow('nap', async (_, ctx) => {
  await ctx.sleep('nap', '3d');
  return 'awake';
});

await serve({ workflows: [order, approval, review, nap] });
