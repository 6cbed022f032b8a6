import { call, mockModel, text } from './mock-model';

/**
 * The workflow whose journals the 0.1.0 SDK wrote into test/compatibility/ai-journals-0.1.0.json. It meets a file, a
 * generator, a Buffer, a Date, a tool's error, a rate limit that stays, and a stream with an error in it.
 */
export function oldAgent({ workflow, durableModel, durableTools }, ai, version, way, onRequest) {
  const bytes = new Uint8Array([0, 255]);
  const file = { type: 'file', mediaType: 'image/png', data: version === 6 ? bytes : { type: 'data', data: bytes } };
  const limit = {
    message: 'Slow down',
    url: '',
    requestBodyValues: {},
    statusCode: 429,
    responseHeaders: { 'retry-after': '0' },
  };
  const replies = [
    ({ turn }) => (turn === 0 ? [file, call('read', { b: 1, a: 2 }), call('fail')] : [text('Do', 'ne')]),
    () => Promise.reject(new ai.APICallError(limit)),
    () => [text('Half'), { type: 'error', error: { message: 'Filtered' } }],
  ];
  const inputSchema = ai.jsonSchema({ type: 'object' });
  const tools = {
    read: {
      inputSchema,
      async *execute() {
        yield 'reading';
        yield { bytes: Buffer.from('hi'), at: new Date(0) };
      },
    },
    fail: { inputSchema, execute: () => Promise.reject(new Error('No.')) },
  };
  return workflow('old', async (_, ctx) => {
    const seen = [];
    for (const reply of replies.slice(0, way === 'streamText' ? 3 : 2)) {
      const model = durableModel(ctx, mockModel(version, reply, onRequest));
      const onError = ({ error }) => void seen.push(error.message);
      try {
        const result = await ai[way]({
          model,
          tools: durableTools(ctx, tools),
          prompt: 'Go',
          stopWhen: ai.stepCountIs(5),
          onError,
        });
        const [first] = await result.steps;
        const results = first.content.map(
          (part) => part.file?.base64 ?? part.output ?? part.error?.message ?? part.type,
        );
        seen.push(results, await result.text);
      } catch (error) {
        seen.push([error.name, error.statusCode]);
      }
    }
    return seen;
  });
}
