import { getHeapStatistics } from 'node:v8';
import { collectGarbage } from '../monitor/garbage.js';
import { MIB } from '../monitor/shared.js';
import { type Account, addTo, type Kind, type RunMemory, sum } from './account.js';
import { BufferSamples } from './buffer-samples.js';
import { HeapSamples } from './heap-samples.js';
import { Ledger } from './ledger.js';
import { OtherMemory } from './other-memory.js';
import type { Allocation, Stack } from './stacks.js';

/**
 * A rise this large between two readings is taken to come from one call, which needed all of it at once, so it counts
 * toward the peak even if it is garbage now.
 */
const ONE_CALL_BYTES = 32 * MIB;
const MIN_SIGHTING_BYTES = MIB / 4;
const MAX_SIGHTINGS = 256;

/**
 * The stack of code that was interrupted just after it had allocated. Unlike a sample, it does not show whether that
 * memory is still held.
 */
interface Sighting extends Allocation {
  account: Account;
  kind: Kind;
}

/** Reads V8's counters into the ledger, and checks the ledger against samples of what is really alive. */
export class AllocationTracker {
  readonly ledger = new Ledger();
  readonly heapSamples = new HeapSamples();
  readonly bufferSamples = new BufferSamples();
  readonly otherMemory: OtherMemory;
  counters = getHeapStatistics();
  /** All that has been charged so far. */
  allocated = 0;
  private allocatedAtLook = 0;
  private sightings: Sighting[] = [];

  constructor(resident: number) {
    this.otherMemory = new OtherMemory(this.ledger, resident, this.counted);
  }

  /**
   * Charges the account with what was allocated since the last reading. `stack` is where its code is now, if that is
   * likely to be where it allocated.
   */
  read(account: Account, buffersAccount = account, stack?: Stack): void {
    const before = this.counters;
    this.counters = getHeapStatistics();
    const heapRise = this.counters.used_heap_size - before.used_heap_size;
    if (heapRise > 0) account.lastHeapRise = heapRise;
    this.heapSamples.note(account, account.lastHeapRise);
    this.recordChange(account, 'heap', heapRise, stack);
    this.recordChange(buffersAccount, 'buffers', this.counters.external_memory - before.external_memory, stack);
  }

  /** Call after a reading, when another account's code is about to run. */
  markBefore(account: Account): void {
    if (this.heapSamples.markBefore(account)) this.readOwnWork(false);
  }

  lookAtOtherMemory(resident: number): void {
    this.otherMemory.look(resident, this.counted, this.counters.external_memory, this.allocated - this.allocatedAtLook);
    this.allocatedAtLook = this.allocated;
  }

  collectYoung(): void {
    // Collecting twice makes the first pass finish releasing its buffers.
    collectGarbage('minor');
    collectGarbage('minor');
    this.readOwnWork(false);
  }

  /** Makes a full garbage collection, after which the accounts hold only what is alive. */
  collect(runs: Iterable<RunMemory>): void {
    const before = [...runs].map((run) => ({ run, total: run.total, fresh: run.fresh }));
    const isSampled = this.heapSamples.read();
    if (!isSampled) collectGarbage('major');
    collectGarbage('minor');
    this.readOwnWork(true);
    this.bufferSamples.dropCollected();
    this.ledger.confirm('heap', totalsOf(isSampled ? this.heapSamples.live : []));
    this.ledger.confirm('buffers', totalsOf(this.bufferSamples.proven));
    this.ledger.mergeEnded();
    for (const { run, total, fresh } of before) run.noteCollection(total, fresh);
    this.sightings = this.sightings.filter(({ account, kind }) => account.current[kind].held >= MIB);
  }

  /**
   * Where these accounts' memory was allocated. Samples are used first, and whatever they do not explain is put down to
   * the sightings.
   */
  allocationsOf(accounts: Iterable<Account>): Allocation[] {
    const samples = { heap: byAccount(this.heapSamples.live), buffers: byAccount(this.bufferSamples.live) };
    const sightings = byAccount(this.sightings);
    return [...accounts].flatMap((account) =>
      (['heap', 'buffers'] as const).flatMap((kind) => {
        const bytes = account[kind].held + account[kind].fresh;
        const sampled = samples[kind].get(account) ?? [];
        const sighted = sightings.get(account)?.filter((sighting) => sighting.kind === kind) ?? [];
        const rest = bytes - bytesOf(sampled);
        // Heap sightings are not trusted until the profiler has samples, because an interrupt may come just after the
        // allocating function has returned.
        const isTooEarly = kind === 'heap' && this.heapSamples.isOn && bytesOf(sampled) < MIB;
        if (bytes < MIB / 4 || isTooEarly) return [];
        if (rest <= 0) return scaled(sampled, bytes);
        if (sighted.length > 0) return [...sampled, ...scaled(sighted, Math.min(rest, 20 * bytesOf(sighted)))];
        return scaled(sampled, Math.min(bytes, 4 * bytesOf(sampled)));
      }),
    );
  }

  private get counted(): number {
    return this.counters.total_physical_size + this.counters.external_memory;
  }

  private recordChange(account: Account, kind: Kind, rise: number, stack: Stack | undefined): void {
    if (rise < 0) this.ledger.free(kind, -rise);
    if (rise <= 0) return;
    this.ledger.charge(account, kind, rise);
    this.allocated += rise;
    if (rise >= ONE_CALL_BYTES && account.run) account.run.peak = Math.max(account.run.peak, rise);
    if (rise < MIN_SIGHTING_BYTES || !stack?.length) return;
    if (this.sightings.push({ account, kind, stack, bytes: rise }) <= MAX_SIGHTINGS) return;
    this.sightings = this.sightings.sort((a, b) => b.bytes - a.bytes).slice(0, MAX_SIGHTINGS / 2);
  }

  /** Reads the counters after a collection or a marker, and charges no run with the change. */
  private readOwnWork(isFull: boolean): void {
    const before = this.counters;
    this.counters = getHeapStatistics();
    const falls = [
      ['heap', before.used_heap_size - this.counters.used_heap_size],
      ['buffers', before.external_memory - this.counters.external_memory],
    ] as const;
    for (const [kind, fall] of falls) {
      if (fall > 0) this.ledger.free(kind, fall, isFull);
      else this.ledger.charge(this.ledger.remains, kind, -fall);
    }
  }
}

const bytesOf = (allocations: readonly Allocation[]): number => sum(allocations, ({ bytes }) => bytes);

function scaled(allocations: readonly Allocation[], total: number): Allocation[] {
  const factor = total / (bytesOf(allocations) || 1);
  return allocations.map(({ stack, bytes }) => ({ stack, bytes: bytes * factor }));
}

function totalsOf(samples: readonly { account: Account; bytes: number }[]): Map<Account, number> {
  const totals = new Map<Account, number>();
  for (const { account, bytes } of samples) addTo(totals, account.current, bytes);
  return totals;
}

function byAccount<Item extends { account: Account }>(items: readonly Item[]): Map<Account, Item[]> {
  const groups = new Map<Account, Item[]>();
  for (const item of items) {
    const group = groups.get(item.account.current) ?? [];
    group.push(item);
    groups.set(item.account.current, group);
  }
  return groups;
}
