import { Schedule, ScheduleEdit, ScheduleRequest, ScheduleSummary } from '../schedules';
import { Conditional, listOf, type Operations } from './operation';

export const scheduleOperations = {
  listSchedules: { summary: 'List an environment’s schedules', access: 'read_runs', ...listOf(ScheduleSummary) },
  getSchedule: { summary: 'Get a schedule with its input', access: 'read_runs', response: Schedule },
  setSchedule: {
    summary: 'Create or replace a schedule',
    access: 'run',
    query: Conditional,
    body: ScheduleRequest,
    response: Schedule,
  },
  pauseSchedule: {
    summary: 'Pause or resume a schedule, or change some of its settings',
    access: 'run',
    query: Conditional,
    body: ScheduleEdit,
    response: Schedule,
  },
  deleteSchedule: { summary: 'Delete a schedule. The runs that it started go on', access: 'run', query: Conditional },
} as const satisfies Operations;
