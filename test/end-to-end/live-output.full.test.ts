import { connect } from 'node:net';
import { Berthage } from '@berthage/sdk/client';
import pg from 'pg';
import { describe, expect, onTestFinished, test } from 'vitest';
import { openStream, readStream, told } from '../support/event-stream';
import { useInstallation } from '../support/fixtures';
import { finished, scriptedWorkers, step } from '../support/scripted-worker';
import { redisCommand } from '../support/services/services';
import { times, until } from '../support/wait';

const MIB = 2 ** 20;

describe('following through another api process', () => {
  const site = useInstallation({
    roles: ['all', 'api'],
    ownRedis: true,
    env: {
      BERTHAGE_MAX_LIVE_OUTPUT_BYTES: String(12 * MIB),
      BERTHAGE_SLOW_CLIENT_MS: '1000',
      BERTHAGE_MAX_EVENT_STREAMS: '50',
      BERTHAGE_MAX_PROJECT_EVENT_STREAMS: '50',
    },
  });
  const there = (token = site.token) => ({ url: site.apis[1].url, token });

  async function runInStep() {
    const { agent, worker } = await scriptedWorkers(site);
    await agent.submit([]);
    const { token, runId } = await worker.take();
    await worker.write(token, [step(0, { status: 'running' })]);
    return { agent, worker, token, runId };
  }

  test('idle streams share one statement, which finds a change that no wake-up told of', async () => {
    const { agent, runId } = await runInStep();
    const runToken = async () => (await agent.call('createRunToken', { runId })).token;
    const token = await runToken();
    const streams = await Promise.all(times(50, () => openStream(there(token), runId)));
    const refused = await openStream(there(await runToken()), runId);
    expect(refused.response.status).toBe(429);

    // Every statement of a stream reads this table, so all that begin from now on can be seen waiting.
    const lock = new pg.Client(site.databaseUrl);
    await lock.connect();
    onTestFinished(() => lock.end());
    const waiting = async () => {
      const rows = await site.sql(
        `SELECT query FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`,
      );
      return rows.flatMap(({ query }) => /^\/\* ((?:read|find)-[\w-]+)/.exec(query)?.[1] ?? []);
    };
    // The look that follows a new stream's announcement may still be caught the first time, so there are two rounds.
    for (const isCounted of [false, true]) {
      await lock.query('BEGIN; LOCK output_pieces');
      const seen = await until(waiting, (names) => names.length > 0);
      if (isCounted) {
        expect(seen).toEqual(['find-cursors-behind']);
        await lock.query(`UPDATE runs SET status = 'cancelled', ended_at = now() WHERE id = $1`, [runId]);
      }
      await lock.query('COMMIT');
    }
    for (const { ended } of streams) expect((await ended).map(told).at(-1)).toBe('run cancelled');
  });

  test('a follower that does not read is dropped, and the run goes on, past the bound too', async () => {
    const { worker, token, runId } = await runInStep();
    let failure;
    const unread = connect(site.apis[1].port, '127.0.0.1').pause();
    unread.on('error', (error) => (failure = error.code));
    onTestFinished(() => unread.destroy());
    unread.write(`GET /v1/runs/${runId}/events HTTP/1.1\r\nhost: api\r\nauthorization: Bearer ${site.token}\r\n\r\n`);
    const value = JSON.stringify('x'.repeat(MIB - 1000));
    for (let sent = 0; sent < 14; sent += 2) await worker.emit(token, [0, value], [0, value]);
    await worker.emit(token, [0, '"small"'], [0], [0, '"small"']);
    // A socket that is not read hears of the reset only when it writes.
    await until(async () => failure ?? void unread.write('\r\n'));
    expect(failure).toMatch(/ECONNRESET|EPIPE/);
    await worker.write(token, [finished(0, '1')], { outcome: 'completed' });
    const types = (await readStream(there(), runId)).map(({ type }) => type);
    expect(types).toEqual([...times(12, () => 'chunk'), 'truncated', 'reset', 'step', 'run']);
  });

  test('the client misses and repeats nothing when Redis is flushed or away, or its api process is killed', async () => {
    const { worker, token, runId } = await runInStep();
    const values = [];
    const follow = async () => {
      for await (const event of new Berthage(there()).run(runId).follow())
        values.push(event.type === 'chunk' ? event.value : (event.step ?? event.run).status);
    };
    const following = follow();
    await until(() => values.length === 2);
    const faults = [
      () => undefined,
      () => redisCommand(site.redis.url, 'FLUSHALL'),
      () => site.redis.stop(),
      () => site.redis.start(),
    ];
    for (const [at, fault] of faults.entries()) {
      await fault();
      await worker.emit(token, [0, String(at)]);
      await until(() => values.includes(at));
    }
    await site.apis[1].kill();
    await worker.emit(token, [0, '4']);
    await site.apis[1].start();
    await until(() => values.includes(4));
    await worker.write(token, [finished(0, '1')], { outcome: 'completed' });
    await following;
    expect(values).toEqual(['running', 'running', 0, 1, 2, 3, 4, 'completed', 'completed']);
  });
});

describe('on the embedded database', () => {
  const site = useInstallation({ embedded: true });

  test('a run token follows live output', async () => {
    const { agent, worker } = await scriptedWorkers(site);
    const runId = await agent.submit([]);
    const stream = await openStream({ ...(await agent.call('createRunToken', { runId })), url: site.url }, runId);
    const { token } = await worker.take();
    await worker.write(token, [step(0, { status: 'running' })]);
    await worker.emit(token, [0, '"é"']);
    await stream.shows('chunk 0 "é"');
    await worker.write(token, [finished(0, '1')], { outcome: 'completed' });
    expect((await stream.ended).map(told).slice(-2)).toEqual(['step 0 completed', 'run completed']);
  });
});
