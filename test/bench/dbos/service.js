import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { DBOS } from '@dbos-inc/dbos-sdk';
import { answerAt, converse } from '../agent/conversation.js';

const POLL_EVERY_MS = 10;

async function steps({ number }) {
  const first = await DBOS.runStep(async () => number + 1, { name: 'first' });
  const second = await DBOS.runStep(async () => first + 1, { name: 'second' });
  return DBOS.runStep(async () => second + 1, { name: 'third' });
}

const agent = ({ number }) => converse(number, (turn) => DBOS.runStep(async () => answerAt(turn), { name: 'answer' }));

const workflows = {
  steps: DBOS.registerWorkflow(steps, { name: 'steps' }),
  agent: DBOS.registerWorkflow(agent, { name: 'agent' }),
};

const [port, systemDatabaseUrl] = process.argv.slice(2);
// With no key for its Conductor and no OTLP, it connects to nothing but the database.
DBOS.setConfig({ name: 'bench', systemDatabaseUrl, enableOTLP: false, runAdminServer: false, logLevel: 'error' });
await DBOS.launch();

// An idle queue is polled too, which would slow the other contenders, so it is made when it is first needed.
let queue;

async function run(way, name, input) {
  const workflow = workflows[name];
  if (way === 'direct') return workflow(input);
  await (queue ??= DBOS.registerQueue('runs', { workerConcurrency: 64, minPollingIntervalMs: POLL_EVERY_MS }));
  const handle = await DBOS.startWorkflow(workflow, { queueName: 'runs' })(input);
  return handle.getResult({ pollingIntervalMs: POLL_EVERY_MS });
}

createServer((request, response) => {
  const [, way, name] = request.url.split('/');
  json(request)
    .then((input) => run(way, name, input))
    .then(
      (output) => response.end(JSON.stringify(output)),
      (error) => response.writeHead(500).end(error.message),
    );
}).listen(Number(port), '127.0.0.1', () => console.log('listening'));
