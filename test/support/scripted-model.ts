import { json } from 'node:stream/consumers';
import { loopbackServer } from './loopback-server';

/** An OpenAI-compatible endpoint. `reply(messages, number)` gives `{ text }`, `{ calls: [[tool, input]] }` or `{ status }`. */
export async function scriptedModel(reply) {
  const requests = [];
  const url = await loopbackServer(async (request, response) => {
    const body = await json(request);
    const number = requests.push(body);
    const { text, calls, status } = reply(body.messages, number);
    if (status) return response.writeHead(status, { 'retry-after-ms': '1' }).end('{"error":{"message":"Scripted."}}');

    const toolCalls = calls?.map(([name, input], index) => ({
      index,
      id: `call_${number}_${index}`,
      type: 'function',
      function: { name, arguments: JSON.stringify(input) },
    }));
    const head = { id: `answer_${number}`, created: 1_700_000_000, model: body.model };
    const ending = { finish_reason: calls ? 'tool_calls' : 'stop' };
    const usage = { prompt_tokens: 7, completion_tokens: 3, total_tokens: 10 };
    if (!body.stream) {
      const message = { role: 'assistant', content: text ?? null, tool_calls: toolCalls };
      return response.end(JSON.stringify({ ...head, choices: [{ message, ...ending }], usage }));
    }
    const deltas = calls ? [{ tool_calls: toolCalls }] : [...text].map((content) => ({ content }));
    const chunks = [
      ...deltas.map((delta) => ({ choices: [{ delta }] })),
      { choices: [{ delta: {}, ...ending }], usage },
    ];
    for (const chunk of chunks) response.write(`data: ${JSON.stringify({ ...head, ...chunk })}\n\n`);
    response.end('data: [DONE]\n\n');
  });
  return { url, requests };
}

/** Searches, opens an incident, opens it again (with its fields in another order) if unsure, and sums up. */
export function triageScript(messages) {
  const results = messages.filter(({ role }) => role === 'tool');
  if (results.length === 0) return { calls: [['search_logs', { service: 'checkout' }]] };
  if (results.length === 1) return { calls: [['create_incident', { title: 'Timeouts', severity: 'high' }]] };
  if (results.at(-1).content.includes('may or may not have taken effect'))
    return { calls: [['create_incident', { severity: 'high', title: 'Timeouts' }]] };
  return { text: `Opened ${results.at(-1).content}` };
}
