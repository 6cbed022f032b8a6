import { Schedule, SchedulePause, ScheduleRequest, ScheduleSummary } from '../schedules';
import { listOf, type Operations } from './operation';

export const scheduleOperations = {
  listSchedules: { summary: 'List an environment’s schedules', access: 'read_runs', ...listOf(ScheduleSummary) },
  getSchedule: { summary: 'Get a schedule with its input', access: 'read_runs', response: Schedule },
  setSchedule: { summary: 'Create or replace a schedule', access: 'run', body: ScheduleRequest, response: Schedule },
  pauseSchedule: { summary: 'Pause or resume a schedule', access: 'run', body: SchedulePause, response: Schedule },
  deleteSchedule: { summary: 'Delete a schedule. The runs that it started go on', access: 'run' },
} as const satisfies Operations;
