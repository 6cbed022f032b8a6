import cluster from 'node:cluster';
import { createServer } from 'node:http2';
import { createEndpointHandler, RestatePromise, service } from '@restatedev/restate-sdk';
import { answerAt, converse } from '../agent/conversation.js';
import { report } from '../agent/report.js';

// Restate's SDK uses this, and Node 20 lacks it.
Promise.withResolvers ??= () => {
  const resolvers = {};
  resolvers.promise = new Promise((resolve, reject) => Object.assign(resolvers, { resolve, reject }));
  return resolvers;
};

async function steps(ctx, { number }) {
  const first = await ctx.run('first', () => number + 1);
  const second = await ctx.run('second', () => first + 1);
  return ctx.run('third', () => second + 1);
}

const agent = (ctx, { number }) => converse(number, (turn) => ctx.run('answer', () => answerAt(turn)));

const reports = (ctx, { url }) => ctx.run('report', () => report(url));

const tellTime = (ctx) => ctx.run('woke', () => Date.now());

async function signalled(ctx, { url }) {
  const { id, promise } = ctx.awakeable();
  await ctx.run('report', () => report(`${url}/${id}`));
  await promise;
  return tellTime(ctx);
}

async function sleeps(ctx, { until }) {
  await ctx.sleep(Math.max(0, until - Date.now()));
  return tellTime(ctx);
}

const child = (ctx, number) => ctx.run('add', () => number + 1);

async function parent(ctx, { children }) {
  const calls = Array.from({ length: children }, (_, number) => ctx.serviceClient({ name: 'bench' }).child(number));
  return (await RestatePromise.all(calls)).reduce((sum, result) => sum + result, 0);
}

const [port, processes] = process.argv.slice(2).map(Number);
if (processes > 1 && cluster.isPrimary) {
  // The processes share the port, so one is always ready when the other is killed.
  for (let started = 0; started < processes; started++) cluster.fork();
  cluster.on('exit', () => setTimeout(() => cluster.fork(), 1000));
} else {
  const services = [
    service({ name: 'bench', handlers: { steps, agent, reports, signalled, sleeps, child, parent } }),
    service({ name: 'tuned', handlers: { reports }, options: { retryPolicy: { initialInterval: 50 } } }),
  ];
  createServer(createEndpointHandler({ services })).listen(port, '127.0.0.1');
}
