import { WorkersModule } from '@berthage/workers';
import { Module } from '@nestjs/common';
import { Admission } from './admission/admission.service';
import { Learner } from './admission/learner.service';
import { NeedsController } from './admission/needs.controller';
import { Needs } from './admission/needs.service';
import { BulkActionsController } from './bulk/bulk-actions.controller';
import { BulkActions } from './bulk/bulk-actions.service';
import { BulkProcessor } from './bulk/bulk.processor';
import { Children } from './children/children.service';
import { InheritedChildren } from './children/inherited-children.service';
import { ControlController } from './control/control.controller';
import { Deletions } from './control/deletions.service';
import { Retries } from './control/retries.service';
import { RunControl } from './control/run-control.service';
import { Endings } from './endings.service';
import { Claims } from './execution/claims.service';
import { Recorder } from './execution/recorder.service';
import { WaitingClaims } from './execution/waiting-claims';
import { Warnings } from './execution/warnings.service';
import { RunWriter } from './lifecycle/run-writer';
import { Limiter } from './limits/limiter.service';
import { EventReader } from './live/event-reader';
import { LiveOutput } from './live/live-output.service';
import { LiveController } from './live/live.controller';
import { RunEvents } from './live/run-events.service';
import { RunTokens } from './live/run-tokens.service';
import { Completions } from './results/completions';
import { Results } from './results/results.service';
import { RunLogs } from './results/run-logs.service';
import { Steps } from './results/steps.service';
import { RunsController } from './runs.controller';
import { Arrivals } from './submission/arrivals';
import { Experiments } from './submission/experiments.service';
import { LaterStarts } from './submission/later-starts';
import { QueueLimit } from './submission/queue-limit';
import { RunBatches } from './submission/run-batches.service';
import { RunInserter } from './submission/run-inserter';
import { StorageLimit } from './submission/storage-limit';
import { Submissions } from './submission/submissions.service';
import { Alarms } from './waits/alarms';
import { Outcomes } from './waits/outcomes.service';
import { Signals } from './waits/signals.service';
import { WaitWriter } from './waits/wait-writer';
import { Waker } from './waits/waker';

const shared = [
  Claims,
  Endings,
  Limiter,
  LiveOutput,
  Outcomes,
  QueueLimit,
  Recorder,
  Results,
  Retries,
  RunBatches,
  Warnings,
];

@Module({
  imports: [WorkersModule],
  controllers: [RunsController, ControlController, BulkActionsController, LiveController, NeedsController],
  providers: [
    ...shared,
    Admission,
    Alarms,
    Arrivals,
    BulkActions,
    BulkProcessor,
    Children,
    Completions,
    Deletions,
    EventReader,
    Experiments,
    InheritedChildren,
    LaterStarts,
    Learner,
    Needs,
    RunControl,
    RunEvents,
    RunInserter,
    RunLogs,
    RunTokens,
    RunWriter,
    Signals,
    Steps,
    StorageLimit,
    Submissions,
    WaitingClaims,
    WaitWriter,
    Waker,
  ],
  exports: [...shared, WorkersModule],
})
export class RunsModule {}
