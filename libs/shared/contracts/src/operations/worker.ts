import { EmitRequest, Emitted } from '../live-output';
import { MemoryLimit, MemoryReport } from '../memory-report';
import * as protocol from '../worker-protocol';
import type { Operations } from './operation';

export const workerOperations = {
  workerJoin: {
    summary: 'Become a worker of a customer-hosted environment',
    access: 'work',
    body: protocol.JoinRequest,
    response: protocol.Joined,
    status: 201,
  },
  workerRegister: {
    summary: 'Name the workflows and learn the limits',
    access: 'worker',
    body: protocol.Registration,
    response: protocol.Registered,
  },
  workerDescribe: {
    summary: 'Say what the SDK can do, and what the workflows state',
    access: 'worker',
    body: protocol.Description,
    response: protocol.Empty,
  },
  workerHeartbeat: {
    summary: 'Renew the lease and wait for directives',
    access: 'worker',
    body: protocol.Heartbeat,
    response: protocol.Directives,
  },
  workerClaim: { summary: 'Wait for runs', access: 'worker', body: protocol.ClaimRequest, response: protocol.Claim },
  workerJournal: {
    summary: 'Read a page of a run’s journal',
    access: 'worker',
    body: protocol.JournalRequest,
    response: protocol.JournalPage,
  },
  workerRecord: {
    summary: 'Commit steps and the ends of attempts',
    access: 'worker',
    body: protocol.RecordRequest,
    response: protocol.Recorded,
  },
  workerOutcomes: {
    summary: 'Wait for the outcomes of an attempt’s waits',
    access: 'worker',
    body: protocol.JournalRequest,
    response: protocol.WaitOutcomes,
  },
  workerEmit: { summary: 'Commit the live output of steps', access: 'worker', body: EmitRequest, response: Emitted },
  workerWarn: {
    summary: 'Add warnings to a run',
    access: 'worker',
    body: protocol.WarnRequest,
    response: protocol.Empty,
  },
  workerReportMemory: {
    summary: 'Say who holds the worker’s memory',
    access: 'worker',
    body: MemoryReport,
    response: MemoryLimit,
  },
  workerDrain: {
    summary: 'Say that a worker is draining, so that a managed one is replaced',
    access: 'worker',
    body: protocol.Empty,
    response: protocol.Empty,
  },
  workerLeave: {
    summary: 'Say that an unmanaged worker has ended',
    access: 'worker',
    body: protocol.LeaveRequest,
    response: protocol.Empty,
  },
} as const satisfies Operations;
