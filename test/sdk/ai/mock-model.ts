const USAGE = { inputTokens: { total: 7 }, outputTokens: { total: 3 } };

export const text = (...deltas) => ({ type: 'text', deltas });
export const call = (toolName, input = {}, toolCallId = `call_${toolName}`) => ({
  type: 'tool-call',
  toolCallId,
  toolName,
  input: JSON.stringify(input),
});

/**
 * A provider's model for one major version of `ai`. `reply({ turn, tries, signal })` gives the content of the answer to a
 * conversation with `turn` answers in it. A function among the content is awaited at that point of the answer.
 */
export function mockModel(version, reply, onRequest = () => undefined) {
  const tried = new Map();
  const answer = async ({ prompt, abortSignal: signal }) => {
    signal?.throwIfAborted();
    onRequest(prompt);
    const turn = prompt.filter(({ role }) => role === 'assistant').length;
    const tries = tried.set(turn, (tried.get(turn) ?? 0) + 1).get(turn);
    const content = await reply({ turn, tries, signal, prompt });
    const has = (type) => content.some((part) => part.type === type);
    const unified = has('error') ? 'error' : has('tool-call') ? 'tool-calls' : 'stop';
    return { content, ending: { finishReason: { unified, raw: unified }, usage: USAGE } };
  };
  const response = () => ({ headers: { 'retry-after-ms': '0', 'x-request-id': 'req_1' } });

  return {
    specificationVersion: version === 6 ? 'v3' : 'v4',
    provider: 'mock',
    modelId: 'mock-1',
    supportedUrls: {},
    async doGenerate(options) {
      const { content, ending } = await answer(options);
      const whole = [];
      for (const part of content) {
        if (typeof part === 'function') await part();
        else whole.push(part.deltas ? { ...part, deltas: undefined, text: part.deltas.join('') } : part);
      }
      return { content: whole, ...ending, warnings: [], response: response() };
    },
    async doStream(options) {
      const { content, ending } = await answer(options);
      async function* parts() {
        yield { type: 'stream-start', warnings: [{ type: 'other', message: 'A mock.' }] };
        yield { type: 'response-metadata', modelId: 'mock-1-latest' };
        for (const part of content) {
          if (typeof part === 'function') await part();
          else if (part.deltas === undefined) yield part;
          else {
            yield { type: `${part.type}-start`, id: '0' };
            for (const delta of part.deltas) {
              if (typeof delta === 'function') await delta();
              else yield { type: `${part.type}-delta`, id: '0', delta };
            }
            yield { type: `${part.type}-end`, id: '0', providerMetadata: part.providerMetadata };
          }
        }
        yield { type: 'finish', ...ending };
      }
      return { stream: ReadableStream.from(parts()), response: response() };
    },
  };
}
