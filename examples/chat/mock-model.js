// An OpenAI-compatible endpoint that needs no key. It asks to refund an order, and then says what came of that.
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { setTimeout as pause } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

function replyTo({ role, content }) {
  if (role === 'tool' && content.includes('"refunded"'))
    return { text: 'Your refund is on its way, and should reach your account within three days.' };
  if (role === 'tool') return { text: 'The refund was not approved, so your order stays as it is.' };
  const order = /\d+/.exec(content)?.[0];
  if (order === undefined) return { text: 'Which order is it? Please give me its number.' };
  const call = { name: 'refund', arguments: JSON.stringify({ order }) };
  return { text: 'I will ask for a refund.', calls: [{ index: 0, id: 'call_1', type: 'function', function: call }] };
}

export function mockModel(beforeWord = () => pause(200)) {
  return async (request, response) => {
    if (request.method !== 'POST') return response.writeHead(405).end();
    const { text, calls } = replyTo((await json(request)).messages.at(-1));
    const send = (choice) => response.write(`data: ${JSON.stringify({ choices: [choice] })}\n\n`);
    for (const word of text.split(/(?= )/)) {
      await beforeWord(word);
      send({ delta: { content: word } });
    }
    send({ delta: { tool_calls: calls }, finish_reason: calls ? 'tool_calls' : 'stop' });
    response.end('data: [DONE]\n\n');
  };
}

if (process.argv[1] === fileURLToPath(import.meta.url))
  createServer(mockModel()).listen(3001, '127.0.0.1', () => console.log('The model is at http://127.0.0.1:3001'));
