import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { RequestShare } from './request-share';
import { TenantShares } from './tenant-shares';

const MIB = 1024 * 1024;

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** Each tenant may hold 10 MiB. `reserve` gives a request whose `state` says what became of its reservation. */
function serverWith(heavyWorkPercent) {
  const shares = new TenantShares({ transferMemoryMib: 30, heavyWorkPercent });
  const open = (tenant) => {
    const share = new RequestShare(shares);
    share.belongsTo(tenant, { maxOpen: 1000 });
    return share;
  };
  const reserve = (tenant, mib) => {
    const request = { share: open(tenant), state: 'waiting' };
    request.share.reserve(mib * MIB).then(
      () => (request.state = 'started'),
      ({ code }) => (request.state = code),
    );
    return request;
  };
  return { open, reserve };
}

async function statesAfter(ms, ...requests) {
  await vi.advanceTimersByTimeAsync(ms);
  return requests.map(({ state }) => state);
}

test("a request waits only behind its own tenant's, whose memory is freed once they are answered and gone", async () => {
  const { reserve } = serverWith(100);
  const [first, second, other] = [reserve('a', 8), reserve('a', 8), reserve('b', 8)];
  expect(await statesAfter(1000, first, second, other)).toEqual(['started', 'waiting', 'started']);
  expect([first.share.isMemoryWanted, other.share.isMemoryWanted]).toEqual([true, false]);
  first.share.close();
  expect(await statesAfter(1000, second)).toEqual(['waiting']);
  first.share.answer(0);
  expect(await statesAfter(10, second)).toEqual(['started']);
});

test('all tenants together are bounded, and a wait ends after 30 s', async () => {
  const { reserve } = serverWith(100);
  const [a, , , d] = ['a', 'b', 'c', 'd'].map((tenant) => reserve(tenant, 9));
  expect([await statesAfter(29_000, d), a.share.isMemoryWanted]).toEqual([['waiting'], true]);
  expect(await statesAfter(1010, d)).toEqual(['RATE_LIMITED']);
});

test('answers that nothing was reserved for may fill twice the share, and no more', () => {
  const { open } = serverWith(100);
  const answers = (tenant, ...mibs) => mibs.map((mib) => open(tenant).answer(mib * MIB));
  expect([answers('a', 9, 9, 9), answers('b', 25)]).toEqual([[true, true, false], [true]]);
});

test('heavy work is paced only while another tenant is active, and never for that one', async () => {
  const { open, reserve } = serverWith(10);
  const moveNineMib = async () => {
    const request = reserve('a', 9);
    await vi.advanceTimersByTimeAsync(0);
    request.share.release();
    return request;
  };
  expect(await statesAfter(0, await moveNineMib(), await moveNineMib())).toEqual(['started', 'started']);

  open('b');
  // Nine MiB count as 90 ms of work, which at 10% takes 900 ms. Half a second of that is forgiven as a burst.
  const [first, second] = [await moveNineMib(), await moveNineMib()];
  expect(await statesAfter(390, first, second, reserve('b', 1))).toEqual(['started', 'waiting', 'started']);
  expect(await statesAfter(20, second)).toEqual(['started']);
});

test('work that ends in a refusal costs five times as much, and the refusal does not wait for that', async () => {
  const { open, reserve } = serverWith(10);
  open('b');
  const refused = reserve('a', 2);
  await refused.share.payForRefusal();
  // Five times 20 ms of work and 1 ms for the refusal take 1,010 ms at 10%, of which 500 are forgiven.
  const next = reserve('a', 1);
  expect(await statesAfter(500, next)).toEqual(['waiting']);
  expect(await statesAfter(20, next)).toEqual(['started']);
});

test('beside another tenant, refusals come at once up to a burst, and then at 100 a second', async () => {
  const { open } = serverWith(10);
  open('b');
  let sent = 0;
  for (let request = 0; request < 200; request++)
    void open('a')
      .payForRefusal()
      .then(() => sent++);
  await vi.advanceTimersByTimeAsync(0);
  expect(sent).toBe(51);
  await vi.advanceTimersByTimeAsync(1000);
  expect(Math.round(sent / 10)).toBe(15);
});
