import type { HeapProfiler, Session } from 'node:inspector';
import { type Account, addTo, sum } from './account.js';
import { type Allocation, isAgentsCode, type Stack } from './stacks.js';

const SAMPLE_EVERY_BYTES = 96 * 1024;
const MIN_SEGMENT_BYTES = 512 * 1024;

/** A marker is large enough for one of its copies to be sampled nearly always, and small enough for V8's young space. */
const MARKER_LENGTH = 15_000;
const MARKER_COPIES = 3;
const MAX_MARKERS = 4096;
/** Markers come in this many sizes, in turn. The step between two is larger than any header that V8 adds. */
const MARKER_SIZES = 64;
const MARKER_STEP = 16;
const BYTES_PER_ELEMENT = 8;

/** A stretch of allocations, and how much each account allocated in it. */
interface Segment {
  firstOrdinal?: number;
  shares: Map<Account, number>;
}

interface Profile {
  head: ProfileNode;
  /** `ordinal` counts the samples in the order of their allocation. */
  samples: { size: number; nodeId: number; ordinal: number }[];
}

interface ProfileNode extends HeapProfiler.SamplingHeapProfileNode {
  id: number;
  children: ProfileNode[];
}

/** The profiler keeps the size at which this was allocated, and the heap keeps only one element of it. */
function berthageMarker(number: number): unknown[] {
  const marker = new Array<unknown>(MARKER_LENGTH + MARKER_STEP * (number % MARKER_SIZES));
  marker.length = 1;
  return marker;
}

/**
 * Asks V8's sampling heap profiler which objects are still alive. It knows where and in what order they were allocated,
 * but not for which run. So between the stretches of different runs this allocates a marker, whose size tells its number.
 */
export class HeapSamples {
  /** As of the last `read`. */
  live: (Allocation & { account: Account })[] = [];
  private session: Session | undefined;
  /** The segments whose place among the samples is known, oldest first. */
  private placed: Segment[] = [];
  /** The newer segments. Each begins with the marker that has its index. */
  private marked: Segment[] = [];
  private markers: unknown[][] = [];
  private latest: Segment = { shares: new Map() };
  private latestBytes = 0;

  get isOn(): boolean {
    return this.session !== undefined;
  }

  start(): void {
    if (this.session || !process.features.inspector) return;
    const inspector = process.getBuiltinModule('node:inspector');
    // A process has only one heap profiler, so this leaves it to a debugger or to --heap-prof.
    if (inspector.url() !== undefined || process.execArgv.includes('--heap-prof')) return;
    try {
      const session = new inspector.Session();
      session.connect();
      session.post('HeapProfiler.startSampling', { samplingInterval: SAMPLE_EVERY_BYTES });
      this.session = session;
    } catch {
      // Node's permission model forbids the inspector.
      return;
    }
    this.forgetSegments();
  }

  stop(): void {
    this.session?.post('HeapProfiler.stopSampling');
    this.session?.disconnect();
    this.session = undefined;
    // The segments refer to the accounts of runs that have ended, and so would keep those runs in memory.
    this.forgetSegments();
  }

  note(account: Account, bytes: number): void {
    if (this.session === undefined) return;
    addTo(this.latest.shares, account, bytes);
    this.latestBytes += bytes;
  }

  /** Call before an account's code runs. Says whether a marker was allocated. */
  markBefore(account: Account): boolean {
    const isDue = this.latestBytes >= MIN_SEGMENT_BYTES && this.marked.length < MAX_MARKERS;
    if (!isDue || this.session === undefined || (this.latest.shares.get(account) ?? 0) > 0.9 * this.latestBytes)
      return false;
    for (let copy = 0; copy < MARKER_COPIES; copy++) this.markers.push(berthageMarker(this.marked.length));
    [this.latest, this.latestBytes] = [{ shares: new Map() }, 0];
    this.marked.push(this.latest);
    return true;
  }

  /**
   * Reads which samples are alive, for which V8 makes a full collection. With no profiler, it returns false and nothing
   * is collected.
   */
  read(): boolean {
    let profile = undefined as Profile | undefined;
    // A session on the thread that it inspects is answered at once.
    this.session?.post('HeapProfiler.getSamplingProfile', (error, answer) => {
      if (!error) profile = answer.profile as Profile;
    });
    if (profile === undefined) return false;

    const [stacks, markerNodes] = [new Map<number, Stack>(), new Set<number>()];
    const visit = ({ id, callFrame, children }: ProfileNode, callers: Stack): void => {
      const { functionName: name, url, lineNumber: line, columnNumber: column } = callFrame;
      const at = { line, column };
      const stack = isAgentsCode(url) ? [{ name, url, at, functionStart: at }, ...callers] : callers;
      stacks.set(id, stack);
      if (name === berthageMarker.name) for (const node of [{ id }, ...children]) markerNodes.add(node.id);
      for (const child of children) visit(child, stack);
    };
    visit(profile.head, []);

    const samples = profile.samples.sort((a, b) => a.ordinal - b.ordinal);
    let number = 0;
    for (const { nodeId, size, ordinal } of samples) {
      const sizeNumber = Math.floor((size / BYTES_PER_ELEMENT - MARKER_LENGTH) / MARKER_STEP);
      if (!markerNodes.has(nodeId) || sizeNumber < 0 || sizeNumber >= MARKER_SIZES) continue;
      while (number % MARKER_SIZES !== sizeNumber) number++;
      const segment = this.marked[number];
      if (segment) segment.firstOrdinal ??= ordinal;
    }
    this.placeMarked();
    this.shareOut(
      samples.filter(({ nodeId }) => !markerNodes.has(nodeId)),
      stacks,
    );
    return true;
  }

  private forgetSegments(): void {
    this.latest = { firstOrdinal: 0, shares: new Map() };
    [this.placed, this.marked, this.markers, this.latestBytes] = [[this.latest], [], [], 0];
  }

  /** A segment whose marker was not sampled becomes part of the one before it. */
  private placeMarked(): void {
    for (const segment of this.marked) {
      const before = this.placed.at(-1);
      if (segment.firstOrdinal !== undefined || before === undefined) this.placed.push(segment);
      else for (const [account, bytes] of segment.shares) addTo(before.shares, account, bytes);
    }
    [this.marked, this.markers] = [[], []];
    this.latest = this.placed.at(-1) ?? this.latest;
  }

  private shareOut(samples: Profile['samples'], stacks: ReadonlyMap<number, Stack>): void {
    const byAccount = new Map<Account, Map<Stack, number>>();
    let next = 0;
    this.placed = this.placed.filter((segment, at, all) => {
      const [bytesByStack, end] = [new Map<Stack, number>(), all[at + 1]?.firstOrdinal ?? Infinity];
      for (let sample; (sample = samples[next]) && sample.ordinal < end; next++)
        addTo(bytesByStack, stacks.get(sample.nodeId) ?? [], sample.size);

      // This also lets go of the accounts that have ended.
      const shares = new Map<Account, number>();
      for (const [account, bytes] of segment.shares) addTo(shares, account.current, bytes);
      segment.shares = shares;
      const total = sum(shares.values(), (bytes) => bytes) || 1;
      for (const [account, share] of shares) {
        const own = byAccount.get(account) ?? new Map<Stack, number>();
        for (const [stack, bytes] of bytesByStack) addTo(own, stack, (bytes * share) / total);
        byAccount.set(account, own);
      }
      return bytesByStack.size > 0 || segment === this.latest;
    });
    this.live = [...byAccount].flatMap(([account, own]) =>
      [...own].map(([stack, bytes]) => ({ account, stack, bytes })),
    );
  }
}
