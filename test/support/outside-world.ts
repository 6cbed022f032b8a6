import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { until } from './wait';

/** The services that an agent calls: it counts every effect, outside Berthage, and can keep a call waiting at a gate. */
export class OutsideWorld {
  effects = [];
  openGates = new Set();
  waiting = new Set();

  static async start() {
    const world = new OutsideWorld();
    world.server = createServer(async (request, response) => {
      const effect = await json(request).catch(() => undefined);
      if (effect === undefined) return;
      if (request.url === '/check')
        return response.end(JSON.stringify({ found: world.effects.find(({ key }) => key === effect.key) }));
      effect.number = world.effects.push(effect);
      world.waiting.add({ gate: effect.gate, answer: () => response.end(JSON.stringify({ number: effect.number })) });
      world.answerWaiting();
    }).listen(0, '127.0.0.1');
    await once(world.server, 'listening');
    world.url = `http://127.0.0.1:${world.server.address().port}`;
    return world;
  }

  of(name, runId) {
    return this.effects.filter((effect) => effect.name === name && (runId === undefined || effect.runId === runId));
  }

  /** Resolves with the calls once there have been `count` of them. */
  reached(name, count = 1) {
    return until(
      () => this.of(name),
      (effects) => effects.length >= count,
    );
  }

  open(gate) {
    this.openGates.add(gate);
    this.answerWaiting();
  }

  answerWaiting() {
    for (const call of this.waiting) {
      if (call.gate !== undefined && !this.openGates.has(call.gate)) continue;
      this.waiting.delete(call);
      call.answer();
    }
  }

  close() {
    this.server.close();
    this.server.closeAllConnections();
  }
}
