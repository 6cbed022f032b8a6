import type { ChildProcess } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { readProcFile } from '../proc-file.js';

const KILL_AFTER_MS = 1000;

/**
 * In a process group of its own, a script's `kill 0` reaches neither the worker nor the processes of other runs.
 * Without a cgroup the child has to stay in the worker's group, through which it is ended together with the worker.
 */
const OWN_GROUP = process.env.BERTHAGE_CGROUP_DIR ? { detached: true } : {};

/** Node announces a child process on its diagnostics channel before it calls this method, which has no public type. */
interface Unstarted {
  spawn(options: { envPairs?: string[]; detached?: boolean }): unknown;
}

/** The processes that one step has started. */
export class ChildProcesses {
  private readonly children = new Set<ChildProcess>();
  readonly id = randomUUID();
  /** Descendants inherit this variable, so one that has lost its parent, as after `sh -c 'job &'`, is still found. */
  private readonly mark = `BERTHAGE_STARTED_BY=${this.id}`;

  add(child: ChildProcess): void {
    this.children.add(child);
    child.once('exit', () => this.children.delete(child));
    const unstarted = child as unknown as Unstarted;
    const spawn = unstarted.spawn.bind(child);
    unstarted.spawn = (options) =>
      spawn({ ...options, ...OWN_GROUP, envPairs: [...(options.envPairs ?? []), this.mark] });
  }

  /**
   * Marks the processes that a blocking call starts. No other run's code can run meanwhile, so the mark can be put in
   * the worker's own environment.
   */
  markDuring(call: () => unknown): unknown {
    process.env.BERTHAGE_STARTED_BY = this.id;
    try {
      return call();
    } finally {
      delete process.env.BERTHAGE_STARTED_BY;
    }
  }

  terminate(): void {
    const pids = this.find([]);
    signal(pids, 'SIGTERM');
    this.killSoon(pids);
  }

  killSoon(known: readonly number[] = []): void {
    setTimeout(() => signal(this.find(known), 'SIGKILL'), KILL_AFTER_MS);
  }

  /**
   * Finds the step's processes with all their descendants. That needs /proc, so outside Linux it finds only the direct
   * children.
   */
  private find(known: readonly number[]): number[] {
    const all = process.platform === 'linux' ? readdirSync('/proc').map(Number).filter(Number.isInteger) : [];
    const found = new Set([
      ...known,
      ...[...this.children].flatMap(({ pid }) => pid ?? []),
      ...all.filter((pid) => readProcFile(pid, 'environ').includes(this.mark)),
    ]);
    const parents = all.map((pid) => [pid, Number(/^PPid:\s+(\d+)/m.exec(readProcFile(pid, 'status'))?.[1])] as const);
    for (const ancestor of found) for (const [pid, parent] of parents) if (parent === ancestor) found.add(pid);
    return [...found];
  }
}

function signal(pids: readonly number[], name: NodeJS.Signals): void {
  for (const pid of pids) {
    try {
      process.kill(pid, name);
    } catch {
      // It has ended by itself.
    }
  }
}
