import type { Has, Template } from './template';

const WORKER = `import { serve, tool, workflow } from '@berthage/sdk';

// Safe to repeat, so Berthage runs it again if its worker is killed in mid-call.
const lookUp = tool('look_up', { recoveryPolicy: 'idempotent_retry' }, async (name) => ({ name, letters: name.length }));

const hello = workflow('hello', async (input, ctx) => {
  const name = await ctx.step('choose', () => input?.name ?? 'world');
  const { letters } = await ctx.call(lookUp, name);
  return { greeting: \`Hello, \${name}\`, letters };
});

await serve({ workflows: [hello] });
`;

export function javascriptTemplate(has: Has): Template {
  const file = has('package.json') ? 'worker.mjs' : 'worker.js';
  const install = has('package-lock.json') ? 'npm ci --omit=dev' : undefined;
  return { files: { [file]: WORKER }, command: `node ${file}`, install, steps: [] };
}
