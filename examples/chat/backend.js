// Serves the page, and starts a run for each message. The service token stays here: the page gets a token for that run alone.
import { readFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { Berthage } from '@berthage/sdk/client';

const { BERTHAGE_URL: url = 'http://127.0.0.1:4820', BERTHAGE_TOKEN: token, PORT = 3000 } = process.env;
const berthage = new Berthage({ url, token });

const files = new Map([
  ['/', ['text/html', new URL('index.html', import.meta.url)]],
  ['/page.js', ['text/javascript', new URL('page.js', import.meta.url)]],
  ['/client.js', ['text/javascript', new URL(import.meta.resolve('@berthage/sdk/client'))]],
]);

async function startChat(request) {
  // A real application would check here who is asking, and tag the run with that.
  const { message } = await json(request);
  const run = await berthage.start('chat', { message }, { tags: ['example'] });
  const { token: runToken } = await run.createToken({ scopes: ['read', 'signal'] });
  return { url, runId: run.id, token: runToken };
}

const server = createServer(async (request, response) => {
  const send = (status, type, body) =>
    response.writeHead(status, { 'content-type': `${type}; charset=utf-8` }).end(body);
  const [type, file] = files.get(request.url) ?? [];
  try {
    if (file) send(200, type, await readFile(file));
    else if (request.url === '/chats') send(200, 'application/json', JSON.stringify(await startChat(request)));
    else send(404, 'text/plain', 'Not found');
  } catch (error) {
    send(502, 'text/plain', error.message);
  }
});
server.listen(PORT, '127.0.0.1', () => console.log(`The chat is at http://127.0.0.1:${server.address().port}`));
