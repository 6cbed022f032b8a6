import { type MessagePort, receiveMessageOnPort } from 'node:worker_threads';
import { GROW_ON_REPORT_SHARE, type MemoryReport } from '@berthage/contracts';
import type { Connection } from '../connection.js';
import { addTo, sum } from '../memory/account.js';
import { cgroupLimitMib, hasCgroup, residentBytes, tmpfsBytes, wasAChildKilled } from './cgroup.js';
import { compose, type Observation, toMib } from './compose-report.js';
import { Interrupts } from './interrupts.js';
import { commandOf, type Descendant, ProcessTable } from './process-table.js';
import { type Running, RunningCode } from './running-code.js';
import {
  type ChildBytes,
  LIMIT_MIB,
  MIB,
  type ChildOwner,
  SAMPLED_KIB,
  type MemorySummary,
  type ToReporter,
} from './shared.js';

const REPORT_ABOVE_SHARE = 0.4;
/**
 * Reports begin at this share of the heap limit. That limit includes the young generation, so the heap runs out well
 * before it.
 */
const REPORT_ABOVE_HEAP_SHARE = 0.25;
const REPORT_EVERY_MS = 1000;
const NOTCHES = 32;
const INTERRUPT_EVERY_MIB = 6;
/** Memory that an ended run has left can be filled again with no rise, so a long callback is looked into by the clock too. */
const INTERRUPT_EVERY_MS = 40;
const HURRY_MS = 300;
const TIMELINE = { everyMs: 250, spanMs: 20_000, length: 100, runs: 8 };

/** On the monitor thread: watches the worker's memory, and tells the server who holds it while that may soon matter. */
export class Reporter {
  private readonly runningCode: RunningCode;
  private readonly interrupts: Interrupts;
  private readonly table = new ProcessTable();
  private readonly childOwners = new Map<string, ChildOwner>();
  private readonly startLimitMib: number;
  private summary: MemorySummary | undefined;
  private blockingMark = '';
  private running: Running | undefined;
  private descendants: Descendant[] = [];
  private scan = { dueAt: 0, mib: 0, told: '' };
  private interrupted = { at: 0, mib: 0 };
  private reported = { at: 0, mib: 0, gist: '', floors: '', wasWanted: false };
  private timeline: { at: number; mib: number; runs: MemoryReport['runs'] }[] = [];
  private hurryUntil = 0;
  private sequence = 0;
  private isSending = false;

  /** `wake` asks for a sample soon. */
  constructor(
    private readonly connection: Connection,
    private readonly cells: Int32Array,
    private readonly port: MessagePort,
    runningCode: SharedArrayBuffer,
    private readonly wake: () => void,
  ) {
    this.runningCode = new RunningCode(runningCode);
    this.interrupts = new Interrupts(cells);
    this.startLimitMib = Atomics.load(cells, LIMIT_MIB) || Infinity;
    port.on('message', (message: ToReporter) => {
      this.receive(message);
      wake();
    });
  }

  /** Memory is rising, so the next sample should come sooner than usual. */
  get isHurried(): boolean {
    return performance.now() < this.hurryUntil;
  }

  onSample(workingSetMib: number): void {
    for (let next; (next = receiveMessageOnPort(this.port));) this.receive(next.message as ToReporter);
    const { summary } = this;
    if (summary === undefined) return;
    const now = performance.now();
    const [before, running] = [this.running, (this.running = this.runningCode.get())];
    const stuckIn = running?.switches === before?.switches ? running : undefined;

    this.scanChildren(now, workingSetMib);
    // Without a cgroup, the working set is that of this process alone.
    const mib = workingSetMib + (hasCgroup ? 0 : toMib(sum(this.descendants, ({ bytes }) => bytes)));
    this.interruptIfDue(now, mib, stuckIn !== undefined);

    const isWanted =
      summary.isUrgent ||
      mib > REPORT_ABOVE_SHARE * this.startLimitMib ||
      summary.heap > REPORT_ABOVE_HEAP_SHARE * summary.heapLimit;
    const limitMib = Math.min(Atomics.load(this.cells, LIMIT_MIB) || Infinity, summary.heapLimit / MIB);
    const last = this.timeline.at(-1);
    const isMoment =
      last === undefined || now - last.at >= TIMELINE.everyMs || Math.abs(mib - last.mib) >= limitMib / NOTCHES;
    if (!isMoment && !isWanted) return;

    const children = this.descendants.map(({ bytes, mark }) => ({ bytes, childOwner: this.childOwners.get(mark) }));
    const observation: Observation = {
      summary,
      used: mib * MIB,
      resident: stuckIn ? residentBytes() : 0,
      stuckIn,
      children,
    };
    const parts = compose(observation);
    if (isMoment) {
      this.timeline.push({ at: now, mib, runs: parts.runs.slice(0, 2 * TIMELINE.runs) });
      this.timeline = this.timeline.slice(1 - TIMELINE.length).filter(({ at }) => now - at <= TIMELINE.spanMs);
    }

    const [top] = parts.runs;
    const gist = top && top.memoryMib >= limitMib / NOTCHES ? `${top.token} ${parts.sites[0]?.function}` : '';
    const floors = summary.areFloorsNotable ? JSON.stringify(summary.floors.at(-1)) : '';
    const { reported } = this;
    const isDue = isWanted
      ? !reported.wasWanted ||
        isNews(reported.mib, mib, limitMib) ||
        gist !== reported.gist ||
        now - reported.at >= REPORT_EVERY_MS
      : // The last report says that memory has fallen, or the server would go on taking the one before for the truth.
        reported.wasWanted;
    if (this.isSending || !(isDue || floors !== reported.floors)) return;
    this.reported = { at: now, mib, gist, floors, wasWanted: isWanted };
    const report = this.reportOf(now, mib, summary, parts);
    // After a child has been killed, no report is sent. The one from before the kill is the evidence, and must stay the
    // last.
    if (!wasAChildKilled()) void this.send(report);
  }

  private receive(message: ToReporter): void {
    if ('childOwner' in message) {
      const { mark, isBlocking } = message.childOwner;
      this.childOwners.set(mark, message.childOwner);
      this.blockingMark = isBlocking ? mark : '';
      return;
    }
    this.summary = message.summary;
    this.blockingMark = '';
    const open = new Set(message.summary.runs.map(({ token }) => token));
    for (const [mark, { token }] of this.childOwners) if (!open.has(token)) this.childOwners.delete(mark);
  }

  private interruptIfDue(now: number, mib: number, isStuck: boolean): void {
    // An interrupt takes longer than the filling of a buffer, so none is spent on a rise that is already explained.
    const sampledMib = Atomics.exchange(this.cells, SAMPLED_KIB, 0) / 1024;
    this.interrupted.mib += Math.max(0, Math.min(sampledMib, mib - this.interrupted.mib));
    const rise = mib - this.interrupted.mib;
    if (rise >= INTERRUPT_EVERY_MIB) this.hurryUntil = now + HURRY_MS;
    const isDue =
      Math.abs(rise) >= INTERRUPT_EVERY_MIB ||
      (isStuck && now - this.interrupted.at >= INTERRUPT_EVERY_MS) ||
      // Code that allocates in short bursts is rarely caught at it, so no chance is passed up.
      (this.running !== undefined && rise > 0 && this.isHurried);
    if (isDue && this.interrupts.send()) this.interrupted = { at: now, mib };
    else if (sampledMib === 0) return;
    const limitMib = cgroupLimitMib();
    if (limitMib !== undefined) Atomics.store(this.cells, LIMIT_MIB, limitMib);
  }

  private scanChildren(now: number, mib: number): void {
    const hasRisen = hasCgroup && mib - this.scan.mib >= INTERRUPT_EVERY_MIB;
    const isExpected = this.childOwners.size + this.descendants.length > 0;
    // A rise may come from a process that was started outside any step, which only a cgroup shows.
    const isDue = hasRisen || (isExpected && now >= this.scan.dueAt);
    this.scan.mib = Math.min(this.scan.mib, mib);
    if (!isDue || process.platform !== 'linux') return;

    this.descendants = this.table.scan((mark) => this.childOwners.has(mark), this.blockingMark);
    // Processes that were forked from one another share pages, which each of them counts.
    const total = sum(this.descendants, ({ bytes }) => bytes);
    const share = !hasCgroup ? 1 : Math.min(1, Math.max(0, mib * MIB - residentBytes()) / (total || 1));
    const byMark: ChildBytes = new Map();
    for (const one of this.descendants) addTo(byMark, one.mark, (one.bytes *= share));
    const told = [...byMark].map(([mark, bytes]) => `${mark} ${this.childOwners.has(mark)} ${toMib(bytes)}`).join();
    if (told !== this.scan.told) this.port.postMessage(byMark);
    this.scan = { dueAt: now + Math.min(500, 50 * (performance.now() - now)), mib, told };
  }

  private reportOf(now: number, mib: number, summary: MemorySummary, parts: ReturnType<typeof compose>): MemoryReport {
    const tmpfs = tmpfsBytes();
    const charted = parts.runs.slice(0, TIMELINE.runs);
    const moments = [...this.timeline.filter(({ at }) => at < now), { at: now, mib, runs: charted }];
    return {
      ...parts,
      sequence: ++this.sequence,
      memoryMib: mib,
      baseMib: summary.baseMib,
      childrenMib: process.platform === 'linux' ? toMib(sum(this.descendants, ({ bytes }) => bytes)) : null,
      tmpfsMib: tmpfs === undefined ? null : toMib(tmpfs),
      processes: this.descendants
        .filter(({ bytes }) => bytes >= MIB)
        .sort((a, b) => b.bytes - a.bytes)
        .slice(0, 10)
        .map(({ pid, bytes, mark }) => ({
          command: commandOf(pid),
          memoryMib: toMib(bytes),
          token: this.childOwners.get(mark)?.token ?? null,
        })),
      timeline: moments.map(({ at, mib: memoryMib, runs }) => ({
        agoMs: Math.round(now - at),
        memoryMib,
        runsMib: charted.map(({ token }) => runs.find((run) => run.token === token)?.memoryMib ?? 0),
      })),
      floors: summary.floors,
      leakSites: summary.leakSites,
      // V8 refuses an absurd request with an ordinary error, which the step records, and the worker lives on.
      refusal: null,
    };
  }

  private async send(report: MemoryReport): Promise<void> {
    this.isSending = true;
    const answer = await this.connection.reportMemory(report);
    this.isSending = false;
    if (answer?.limitMib) Atomics.store(this.cells, LIMIT_MIB, cgroupLimitMib() ?? answer.limitMib);
    if (answer) this.wake();
  }
}

/**
 * Whether the memory has changed enough for another report. Each costs the server time, so they come often only near
 * the limit, where the next may be the last.
 */
function isNews(reportedMib: number, mib: number, limitMib: number): boolean {
  const nearMib = GROW_ON_REPORT_SHARE * limitMib;
  if (reportedMib < nearMib && mib >= nearMib) return true;
  return Math.abs(mib - reportedMib) >= ((mib >= nearMib ? 1 : 4) * limitMib) / NOTCHES;
}
