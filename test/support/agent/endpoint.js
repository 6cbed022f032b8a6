// Stands in for a serverless platform: it serves the SDK's handler over HTTPS, on loopback.
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { buffer } from 'node:stream/consumers';
import { createHandler } from '@berthage/sdk/serverless';
import { workflows } from './workflows.js';

const { PORT, CERTIFICATE, COPIES = 1 } = process.env;
const handler = createHandler({ workflows });
const pem = readFileSync(CERTIFICATE);

createServer({ key: pem, cert: pem }, async (incoming, outgoing) => {
  const init = { method: 'POST', headers: incoming.headers, body: await buffer(incoming) };
  const copies = Array.from({ length: Number(COPIES) }, () => handler(new Request('https://localhost/', init)));
  const [response] = (await Promise.all(copies)).sort((a, b) => a.status - b.status);
  outgoing.writeHead(response.status).end(await response.text());
}).listen(Number(PORT), '127.0.0.1', () => console.log('listening'));
