// Set the secrets MODEL_URL (any OpenAI-compatible endpoint), MODEL and MODEL_API_KEY. PAGER_URL is optional.
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { serve, workflow } from '@berthage/sdk';
import { callOf, durableModel, durableTools } from '@berthage/sdk/ai';
import { generateText, stepCountIs, tool } from 'ai';
import { z } from 'zod';

const { MODEL_URL, MODEL, MODEL_API_KEY, PAGER_URL } = process.env;
if (!MODEL_URL || !MODEL) throw new Error('Set the secrets MODEL_URL and MODEL: berthage secret set MODEL_URL');
const provider = createOpenAICompatible({ name: 'provider', baseURL: MODEL_URL, apiKey: MODEL_API_KEY });

const tools = {
  search_logs: tool({
    description: "Finds a service's recent errors",
    inputSchema: z.object({ service: z.string() }),
    execute: ({ service }) => [`${service} ERROR upstream timeout (96 times in 5 minutes)`],
  }),
  create_incident: tool({
    description: 'Opens an incident, which pages the on-call engineer',
    inputSchema: z.object({ title: z.string(), severity: z.enum(['low', 'high']) }),
    async execute(incident, options) {
      if (!PAGER_URL) return { ...incident, note: 'Nobody was paged: PAGER_URL is not set.' };
      // If the call is cut off and the model makes it again, it has the same key, so the pager opens one incident.
      const response = await fetch(PAGER_URL, {
        method: 'POST',
        headers: { 'content-type': 'application/json', 'idempotency-key': callOf(options).idempotencyKey },
        body: JSON.stringify(incident),
        signal: options.abortSignal,
      });
      if (!response.ok) throw new Error(`The pager answered ${response.status}.`);
      return response.json();
    },
  }),
};

const triage = workflow('triage', async (alert, ctx) => {
  const { text, totalUsage } = await generateText({
    model: durableModel(ctx, provider(MODEL)),
    tools: durableTools(ctx, tools, { search_logs: { recoveryPolicy: 'idempotent_retry' } }),
    stopWhen: stepCountIs(10),
    system: 'You triage alerts. Search the logs, and open an incident if users are affected.',
    prompt: JSON.stringify(alert ?? { service: 'checkout' }),
  });
  return { summary: text, tokens: totalUsage.totalTokens };
});

await serve({ workflows: [triage] });
