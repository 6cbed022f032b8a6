import { createServer } from 'node:http2';
import { createEndpointHandler, service } from '@restatedev/restate-sdk';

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

const services = [service({ name: 'bench', handlers: { steps } })];
createServer(createEndpointHandler({ services })).listen(Number(process.argv[2]), '127.0.0.1');
