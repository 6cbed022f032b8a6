import { describe, expect, it } from 'vitest';
import { placeRun } from './place-run';

const SIZES = [1024, 2048, 4096].map((memoryMib) => ({
  name: `gb-${memoryMib / 1024}`,
  label: `${memoryMib} MiB`,
  cpuMillis: 1000,
  memoryMib,
  memoryRequestMib: memoryMib,
  priceMicrosPerHour: null,
}));

/** On an environment of 1 GB that takes 10 runs a worker. */
function place(memoryMib, escalationSize = null, retired = null, workflow = undefined) {
  const sizes = SIZES.map((size) => ({ ...size, offered: size.name !== retired, default: size.name === 'gb-1' }));
  const environment = {
    name: 'production',
    hosting: 'managed',
    settings: { concurrency: 10 },
    active: { size: SIZES[0] },
    escalationSize,
  };
  return placeRun({ catalogue: { sizes, maxWorkerMemoryMib: null } }, environment, memoryMib, workflow);
}
const refusal = (message, commands) =>
  expect.objectContaining({
    code: 'SIZE_TOO_LARGE',
    message: expect.stringContaining(message),
    extras: { fixes: commands.map((command) => expect.objectContaining({ command })) },
  });

describe('placeRun', () => {
  it('lets a run that states nothing go anywhere', () => {
    expect(place(null)).toEqual({
      memoryMib: null,
      size: null,
      maxSharing: null,
      escalated: false,
      rememberedWithinMib: null,
    });
  });

  it("uses a remembered size only between the environment's and a ceiling above it", () => {
    expect(place(null, 'gb-4').rememberedWithinMib).toEqual([1024, 4096]);
    expect(place(null, 'gb-1').rememberedWithinMib).toBeNull();
  });

  it.each([
    [102, null],
    [103, 9],
    [300, 3],
    [513, 1],
    [1024, 1],
  ])('puts a run of %i MiB with no more runs than fit (%s)', (memoryMib, maxSharing) => {
    expect(place(memoryMib, 'gb-4')).toMatchObject({ size: null, escalated: false, maxSharing });
  });

  it('leaves a run that fits to the ordinary workers, if their SDK measures runs', () => {
    const measured = { isMeasured: true, memoryMib: 3000 };
    expect(place(1024, 'gb-4', null, measured)).toMatchObject({ memoryMib: 1024, size: null, maxSharing: null });
    expect(place(null, null, null, { ...measured, memoryMib: 1024 })).toEqual(place(null));
  });

  it('goes by what the workflow states, if that is more than the size', () => {
    const workflow = { isMeasured: true, memoryMib: 1500 };
    expect(place(null, 'gb-4', null, workflow)).toEqual(place(1500, 'gb-4'));
    expect(() => place(null, null, null, workflow)).toThrow(
      refusal('The workflow asks for', ['berthage worker-size escalate gb-2 --env production']),
    );
  });

  it('gives a larger run the smallest size on offer that holds it', () => {
    expect(place(1025, 'gb-4')).toMatchObject({ size: SIZES[1], escalated: true, maxSharing: 1 });
    expect(place(4096, 'gb-4').size).toEqual(SIZES[2]);
    expect(place(1025, 'gb-4', 'gb-2')).toMatchObject({ size: SIZES[2], maxSharing: 3 });
  });

  it('refuses a run above the ceiling, with the command that would allow it', () => {
    expect(() => place(1025)).toThrow(
      refusal('allows a run 1 GB', ['berthage worker-size escalate gb-2 --env production']),
    );
    expect(() => place(2049, 'gb-2')).toThrow(
      refusal('allows a run 2 GB', ['berthage worker-size escalate gb-4 --env production']),
    );
    expect(() => place(4097, 'gb-4')).toThrow(refusal('allows a run 4 GB', []));
  });

  it('does not say that a retired ceiling is allowed', () => {
    expect(() => place(3000, 'gb-4', 'gb-4')).toThrow(refusal('allows a run 2 GB', []));
  });
});
