import { connectRedis, Wakeups } from '@berthage/platform';
import { expect, onTestFinished, test } from 'vitest';
import { unique } from '../support/installation';
import { redisCommand } from '../support/services/services';
import { until } from '../support/wait';

const redisUrl = process.env.TEST_REDIS_URL;

function processOn(redisPrefix) {
  const wakeups = new Wakeups({ redisUrl, redisPrefix }, console);
  onTestFinished(() => wakeups.beforeApplicationShutdown());
  return wakeups;
}

test('a process that was alone tells a newcomer to look again, and from then on passes each wake-up', async () => {
  const prefix = unique();
  const first = processOn(prefix);
  await until(async () => (await redisCommand(redisUrl, 'PUBSUB', 'NUMSUB', `${prefix}:wakeups`))[1] === 1);
  const newcomer = processOn(prefix);
  const missed = newcomer.watch('run:early');
  first.wake('run:early');
  await until(() => missed.wasWoken);

  // Greetings wake everything, so a wake-up has been passed by name once it spares another topic.
  for (const [from, to] of [
    [first, newcomer],
    [newcomer, first],
  ]) {
    const spared = await until(async () => {
      const [meant, other] = [to.watch('run:meant'), to.watch('run:other')];
      from.wake('run:meant');
      await until(() => meant.wasWoken);
      return other.wasWoken ? undefined : other;
    });
    from.wake('run:other');
    expect(await until(() => spared.wasWoken)).toBe(true);
  }
});

test('a run’s progress goes through Redis only once another process has subscribed to it', async () => {
  const prefix = unique();
  const [writer, follower] = [processOn(prefix), processOn(prefix)];
  const heard = [];
  follower.subscribe(['output:any'], (topic) => heard.push(topic));
  await until(() => (writer.wake('output:any'), heard.length > 0));

  // The subscriber may have looked just before a commit whose wake-up was held back, so it is woken once at the start.
  const redis = connectRedis(redisUrl);
  onTestFinished(() => redis.disconnect());
  const sent = [];
  redis.on('message', (_, text) => sent.push(...text.split(' ')));
  await redis.subscribe(`${prefix}:wakeups`);
  let wakes = 0;
  follower.subscribe(['progress:followed'], () => wakes++);
  await until(() => sent.includes('+progress:followed') && wakes === 1);
  for (const topic of ['progress:unfollowed', 'progress:followed']) writer.wake(topic);
  await until(() => wakes === 2 && sent.filter((word) => word === 'progress:followed').length === 2);
  expect(sent).not.toContain('progress:unfollowed');
});
