import type { Call } from '@berthage/access';
import type { Page, Schedule, ScheduleSummary } from '@berthage/contracts';
import { Checked, Route, Settings } from '@berthage/platform';
import { payloadField } from '@berthage/runs';
import { Controller } from '@nestjs/common';
import { Schedules } from './schedules.service';

@Controller()
export class SchedulesController {
  constructor(
    private readonly schedules: Schedules,
    private readonly settings: Settings,
  ) {}

  @Route('listSchedules')
  list(@Checked() { caller, params, query }: Call<'listSchedules'>): Promise<Page<ScheduleSummary>> {
    return this.schedules.list(caller, params, query);
  }

  @Route('getSchedule')
  get(@Checked() { caller, params }: Call<'getSchedule'>): Promise<Schedule> {
    return this.schedules.get(caller, params);
  }

  @Route('setSchedule')
  set(@Checked() { caller, params, body, bodyText }: Call<'setSchedule'>): Promise<Schedule> {
    return this.schedules.set(caller, params, { ...body, input: payloadField(bodyText, 'input', this.settings) });
  }

  @Route('pauseSchedule')
  edit(@Checked() { caller, params, body, bodyText }: Call<'pauseSchedule'>): Promise<Schedule> {
    const { input, ...settings } = body;
    const payload = input !== undefined && { input: payloadField(bodyText, 'input', this.settings) };
    return this.schedules.edit(caller, params, { ...settings, ...payload });
  }

  @Route('deleteSchedule')
  remove(@Checked() { caller, params }: Call<'deleteSchedule'>): Promise<void> {
    return this.schedules.remove(caller, params);
  }
}
