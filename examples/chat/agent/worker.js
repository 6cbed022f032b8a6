// Set the secret MODEL_URL to any OpenAI-compatible endpoint. MODEL and MODEL_API_KEY are for a real one.
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { serve, workflow } from '@berthage/sdk';
import { durableModel, durableTools } from '@berthage/sdk/ai';
import { stepCountIs, streamText, tool } from 'ai';
import { z } from 'zod';

const { MODEL_URL, MODEL = 'mock', MODEL_API_KEY } = process.env;
if (!MODEL_URL) throw new Error('Set the secret MODEL_URL: berthage secret set MODEL_URL');
const provider = createOpenAICompatible({ name: 'provider', baseURL: MODEL_URL, apiKey: MODEL_API_KEY });

const tools = {
  refund: tool({
    description: 'Refunds an order',
    inputSchema: z.object({ order: z.string() }),
    needsApproval: true,
    execute: ({ order }) => ({ order, refunded: true }),
  }),
};

// The adapter emits the model's tokens as they come, and a call of `refund` waits for a signal.
const chat = workflow('chat', { input: z.object({ message: z.string().min(1) }) }, async ({ message }, ctx) => {
  const { text } = streamText({
    model: durableModel(ctx, provider(MODEL)),
    tools: durableTools(ctx, tools, {}, { waitForApproval: { timeout: '1h' } }),
    stopWhen: stepCountIs(5),
    system: 'You answer the customers of a shop, and can refund their orders.',
    prompt: message,
  });
  return text;
});

await serve({ workflows: [chat] });
