import { expect, test } from 'vitest';
import { planDelivery } from './plan-delivery';

test.each([
  [200, 'delivered'],
  [204, 'delivered'],
  [302, 'pending'],
  [404, 'pending'],
  [500, 'pending'],
  [null, 'pending'],
  [410, 'failed'],
])('after the answer %s a delivery is %s', (answer, status) => {
  expect(planDelivery(answer, 1, 5000, 0).status).toBe(status);
});

test('the waits grow to 12 hours, and the tenth try is the last', () => {
  const seconds = (tries) => planDelivery(500, tries, 5000, 0).delayMs / 1000;
  expect([1, 2, 3, 6, 7, 9].map(seconds)).toEqual([5, 25, 125, 15_625, 43_200, 43_200]);
  expect(planDelivery(500, 1, 5000, 1).delayMs).toBe(5500);
  expect(planDelivery(500, 10, 5000, 0)).toEqual({ status: 'failed' });
});
