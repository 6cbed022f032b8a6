import { serve, workflow } from '@berthage/sdk';

const steps = workflow('steps', async ({ number }, ctx) => {
  const first = await ctx.step('first', () => number + 1);
  const second = await ctx.step('second', () => first + 1);
  return ctx.step('third', () => second + 1);
});

await serve({ workflows: [steps] });
