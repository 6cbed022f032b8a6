// Runs that write to the log in every way. `turn` waits at a gate of the outside world, so that a test orders the writes.
import { execFileSync } from 'node:child_process';
import { request } from 'node:http';
import { serve, workflow } from '@berthage/sdk';

const turn = (world, gate) =>
  new Promise((resolve) =>
    request(`${world}/effect`, { method: 'POST', agent: false }, (response) => resolve(void response.resume())).end(
      JSON.stringify({ name: gate, gate, workerId: process.env.BERTHAGE_WORKER_ID }),
    ),
  );

const ways = {
  print: (text) => console.log('%s', text),
  error: (text) => console.error('%s', text),
  write(text) {
    for (const byte of Buffer.from(text)) process.stdout.write(Buffer.of(byte));
  },
  child: (text) => execFileSync('printf', ['%s', text], { stdio: 'inherit' }),
};

const logs = workflow('logs', async ({ world, steps }, ctx) => {
  console.log('begins');
  for (const writes of steps)
    await ctx.step('write', async () => {
      for (const [way, text] of writes) await (way === 'turn' ? turn(world, text) : ways[way](text));
    });
});

console.log('starting');
await serve({ workflows: [logs] });
