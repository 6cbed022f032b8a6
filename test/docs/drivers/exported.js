import assert from 'node:assert/strict';
import { workflow } from '@berthage/sdk';
import { TestRun } from '@berthage/sdk/testing';
import { Webhook } from 'standardwebhooks';
import { count } from '../count.js';
import { page } from '../page.js';
import { pay } from '../pay.js';
import * as receiver from '../receiver.js';
import { summarize } from '../summarize.js';

// The samples' requests end here, and never leave the process.
const methods = [];
globalThis.fetch = async (_url, { method = 'GET' } = {}) => {
  methods.push(method);
  return new Response('an answer');
};

async function killedAndResumed(run, step) {
  await run.killAt(step);
  return run.finish();
}

assert.equal(await killedAndResumed(new TestRun(page, 'Timeouts'), 'send_page'), 'check the pager');
const refund = workflow('refund', (amount, ctx) => ctx.call(pay, amount));
assert.equal(await killedAndResumed(new TestRun(refund, 30), 'pay'), 'an answer');
assert.deepEqual(methods, ['POST', 'PUT', 'GET']);

assert.equal(await new TestRun(summarize, 'a url').finish(), 'an answer');
assert.deepEqual(await new TestRun(count, ['package.json']).finish(), [1]);

process.env.WEBHOOK_SECRET = `whsec_${btoa('a secret')}`;
const now = new Date();
const headers = {
  'webhook-id': 'msg_1',
  'webhook-timestamp': String(Math.floor(now.getTime() / 1000)),
  'webhook-signature': new Webhook(process.env.WEBHOOK_SECRET).sign('msg_1', now, '{}'),
};
const post = (handler, body) => handler.POST(new Request('http://localhost', { method: 'POST', headers, body }));
assert.equal((await post(receiver, '{}')).status, 204);
await assert.rejects(post(receiver, '{"forged": true}'), /signature/);

process.env.BERTHAGE_SIGNING_SECRET = `whsec_${btoa('another secret')}`;
assert.equal((await post(await import('../route.js'), '{}')).status, 401);
