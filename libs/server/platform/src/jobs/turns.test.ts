import { expect, test } from 'vitest';
import { Turns } from './turns';

test('a key that asks again and again runs once more, behind the keys that were waiting', async () => {
  const turns = new Turns(1);
  const ran = [];
  const take = (key) => turns.take(key, async () => ran.push(key));
  await Promise.all([take('noisy'), take('quiet'), ...Array.from({ length: 1000 }, () => take('noisy')), take('late')]);
  expect(ran).toEqual(['noisy', 'quiet', 'noisy', 'late']);
});

test('a key that is stuck holds one place, and the others go past it', async () => {
  const turns = new Turns(2);
  const never = () => new Promise(() => undefined);
  for (let ask = 0; ask < 5; ask++) void turns.take('stuck', never);
  await expect(turns.take('other', async () => undefined)).resolves.toBeUndefined();
});
