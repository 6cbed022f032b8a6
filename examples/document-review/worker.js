import { serve, tool, workflow } from '@berthage/sdk';
import { listDocuments, loadDocument } from './documents.js';

// If this call is cut off, the run is held for a person, and the mail is not sent twice.
const sendMail = tool('send_mail', { recoveryPolicy: 'hold', timeout: '30s' }, async ({ url, text }, { signal }) => {
  const response = await fetch(url, { method: 'POST', body: text, signal });
  if (!response.ok) throw new Error(`The mail service answered ${response.status}.`);
});

const inspect = workflow('inspect', (document, ctx) =>
  ctx.step('read', () => loadDocument(document).includes('Unlimited liability')),
);

const review = workflow('review', async ({ mailUrl }, ctx) => {
  const documents = await ctx.step('list', listDocuments);

  // Each child says what it needs, so a worker takes only as many as fit. Meanwhile this run holds no worker.
  const isRisky = await Promise.all(
    documents.map((document) => ctx.run(inspect, document, { memoryMib: 2 * document.sizeMib })),
  );
  const risky = documents.filter((_, at) => isRisky[at]).map(({ id }) => id);

  // To go on: berthage runs signal RUN approval --value '{"granted": true}'
  const approval = await ctx.waitFor('approval', { timeout: '3d' });
  if (approval?.granted) await ctx.call(sendMail, { url: mailUrl, text: `Please read documents ${risky.join(', ')}.` });
  return { reviewed: documents.length, risky };
});

await serve({ workflows: [review, inspect] });
