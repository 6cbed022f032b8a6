import type { ServerResponse } from 'node:http';
import { Access, type Caller } from '@berthage/access';
import { countOf } from '@berthage/contracts';
import { HotPath, Log, Loops, Problem, Settings, type Topic, Wakeups } from '@berthage/platform';
import { Injectable, type OnModuleInit } from '@nestjs/common';
import { scopeOfRun } from '../run-scope.store';
import type { EventCursor } from './event-cursor';
import { EventReader } from './event-reader';
import { Follower } from './follower';

const PASS_EVERY_MS = 250;
/**
 * Missed events are looked for this often. A wake-up is lost if its process dies just after the commit, and a 0.1.0
 * server sends none for a step.
 */
const FIND_MISSED_EVERY_MS = 5000;
const KEEP_ALIVE_MS = 15_000;
/**
 * Each stalled follower holds a page and a full socket. Past this number, they are dropped without the time that
 * `SlowClients` gives any client.
 */
const MAX_STALLED_PER_PROJECT = 50;
const STALLED_AFTER_MS = 1000;

interface Holder {
  projectId: string;
  /** When its credential expires, in milliseconds. */
  expiresAt: number;
}

/** Keeps this process's event streams: admits them, passes wake-ups to them, and limits those that are not read. */
@Injectable()
export class RunEvents implements OnModuleInit {
  private readonly followers = new Map<Follower, Holder>();
  /** How many streams each credential and each project has open, by its id. */
  private readonly counts = new Map<string, number>();
  private findMissedAt = 0;

  constructor(
    private readonly hotPath: HotPath,
    private readonly access: Access,
    private readonly reader: EventReader,
    private readonly wakeups: Wakeups,
    private readonly loops: Loops,
    private readonly settings: Settings,
    private readonly log: Log,
  ) {}

  onModuleInit(): void {
    this.wakeups.onGap(() => {
      this.findMissedAt = 0;
      if (this.wakeups.isClosing) for (const follower of this.followers.keys()) follower.end();
    });
    this.loops.every(PASS_EVERY_MS, 'Tending event streams', () => this.tend());
  }

  /** Throws if the stream is refused. Otherwise it calls `accept`, and from then on writes to that response by itself. */
  async follow(caller: Caller, runId: string, cursor: EventCursor, accept: () => ServerResponse): Promise<void> {
    const scope = await scopeOfRun(this.hotPath, runId);
    const checkRights = (): Promise<void> => this.access.require(caller, scope);
    await checkRights();
    const { principal, runToken } = caller;
    const holderIds = [runToken?.id ?? principal.credentialId, scope.projectId] as const;
    this.checkLimits(...holderIds);

    const response = accept();
    if (response.destroyed || response.writableEnded) return;
    const onFailure = (error: unknown): void => this.log.failure('Reading the events of a run failed', error);
    const follower = new Follower(runId, cursor, response, { reader: this.reader, checkRights, onFailure });
    const topics: Topic[] = [`output:${runId}`, `progress:${runId}`, `run:${runId}`, `rights:${scope.orgId}`];
    if (principal.user) topics.push(`rights:${principal.user.id}`);
    const unsubscribe = this.wakeups.subscribe(topics, (topic) => {
      if (topic.startsWith('output:')) follower.onOutput();
      else if (topic.startsWith('rights:')) follower.onRightsChanged();
      else follower.onProgress();
    });
    const expiresAt = (runToken ?? principal).expiresAt?.getTime() ?? Infinity;
    this.followers.set(follower, { projectId: scope.projectId, expiresAt });
    this.count(holderIds, 1);
    response.on('close', () => {
      unsubscribe();
      this.followers.delete(follower);
      this.count(holderIds, -1);
    });

    await follower.catchUp();
    if (this.wakeups.isClosing) follower.end();
  }

  private checkLimits(credentialId: string, projectId: string): void {
    const { maxEventStreams, maxProjectEventStreams } = this.settings;
    for (const [holder, id, limit] of [
      ['credential', credentialId, maxEventStreams],
      ['project', projectId, Math.max(maxEventStreams, maxProjectEventStreams)],
    ] as const)
      if ((this.counts.get(id) ?? 0) >= limit)
        throw new Problem('RATE_LIMITED', `This ${holder} is at the limit of ${countOf(limit, 'event stream')}.`);
  }

  private count(ids: readonly string[], change: number): void {
    for (const id of ids) {
      const count = (this.counts.get(id) ?? 0) + change;
      if (count === 0) this.counts.delete(id);
      else this.counts.set(id, count);
    }
  }

  private async tend(): Promise<void> {
    const now = Date.now();
    const stalledByProject = new Map<string, number>();
    this.followers.forEach(({ projectId, expiresAt }, follower) => {
      const stalledMs = now - (follower.stalledSince ?? now);
      if (stalledMs >= STALLED_AFTER_MS) {
        const stalled = (stalledByProject.get(projectId) ?? 0) + 1;
        stalledByProject.set(projectId, stalled);
        if (stalled > MAX_STALLED_PER_PROJECT) follower.drop();
      } else if (now >= expiresAt) follower.end();
      else if (now - follower.lastWriteAt >= KEEP_ALIVE_MS) follower.keepAlive();
    });
    if (now >= this.findMissedAt || this.wakeups.isRedisAway) await this.findMissed();
  }

  /** Finds the followers that have missed a wake-up, in one statement for all of this process's streams. */
  private async findMissed(): Promise<void> {
    this.findMissedAt = Date.now() + FIND_MISSED_EVERY_MS;
    const idle = [...this.followers.keys()].filter(({ isIdle }) => isIdle);
    if (idle.length > 0) for (const follower of await this.reader.findBehind(idle)) follower.onProgress();
  }
}
