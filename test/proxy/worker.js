// Sends `size` characters in the place that `where` names. worker.py does the same.
import { serve, tool, workflow } from '@berthage/sdk';

const measure = tool('measure', { recoveryPolicy: 'unknown_outcome' }, (text) => text.length);
const produce = tool('produce', { recoveryPolicy: 'unknown_outcome' }, (size) => 'x'.repeat(size));

const large = workflow('large', async ({ where, size }, ctx) => {
  const text = 'x'.repeat(size);
  if (where === 'output') return text;
  if (where === 'input') return ctx.call(measure, text);
  if (where === 'child') return ctx.run('large', { where: 'input', size: 1, text });
  if (where === 'signal') return (await ctx.waitFor('go')).length;
  if (where === 'chunk') return ctx.step('talk', ({ emit }) => ['before', text, 'after'].map(emit).length);
  return (await ctx.call(produce, size)).length;
});

await serve({ workflows: [large] });
