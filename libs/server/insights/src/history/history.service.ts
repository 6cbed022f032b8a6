import type { Caller } from '@berthage/access';
import type { History, HistoryFigures, HistoryQuery } from '@berthage/contracts';
import { Database, Settings } from '@berthage/platform';
import { getEnvironment, Projects } from '@berthage/projects';
import { Injectable } from '@nestjs/common';
import { HOUR_MS, type Span, spanOf, toTimestamps } from '../usage/window';
import { readHistory } from './history.store';

const DAY_MS = 24 * HOUR_MS;
const STEPS_MS = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720].map((minutes) => minutes * 60_000);
const MAX_POINTS = 90;

const NOTHING: HistoryFigures = {
  completed: 0,
  failed: 0,
  cancelled: 0,
  kills: 0,
  peakMemoryMib: null,
  meanMemoryMib: null,
};

@Injectable()
export class HistoryService {
  constructor(
    private readonly database: Database,
    private readonly projects: Projects,
    private readonly settings: Settings,
  ) {}

  async get(caller: Caller, projectId: string, query: HistoryQuery): Promise<History> {
    const db = this.database.queries;
    const project = await this.projects.open(caller, projectId);
    const environment = query.environment === undefined ? null : await getEnvironment(db, project, query.environment);
    const steps = stepsOf(spanOf(query, DAY_MS), this.settings.keepMs.history);
    const rows = await readHistory(db, { projectId, environmentId: environment?.id ?? null }, steps);

    const figuresAt = new Map(rows.map(({ at, ...figures }) => [at?.getTime(), figures]));
    const { from, to, stepMs } = steps;
    const points = Array.from({ length: (to.getTime() - from.getTime()) / stepMs }, (_, step) => {
      const at = from.getTime() + step * stepMs;
      return { at: new Date(at).toISOString(), ...(figuresAt.get(at) ?? NOTHING) };
    });
    return { ...toTimestamps(steps), stepMs, total: figuresAt.get(undefined) ?? NOTHING, points };
  }
}

/**
 * Widens a span to whole steps. Time for which nothing is stored is cut off, since zeros there would say that nothing
 * ran.
 */
function stepsOf(span: Span, keepMs: number): Span & { stepMs: number } {
  const now = Date.now();
  const known = (time: Date): number => Math.min(now, Math.max(now - keepMs, time.getTime()));
  const [from, to] = [known(span.from), known(span.to)];
  const stepMs =
    STEPS_MS.find((ms) => (to - from) / ms <= MAX_POINTS) ?? Math.ceil((to - from) / MAX_POINTS / DAY_MS) * DAY_MS;
  const start = Math.floor(from / stepMs) * stepMs;
  return { from: new Date(start), to: new Date(from === to ? start : Math.ceil(to / stepMs) * stepMs), stepMs };
}
