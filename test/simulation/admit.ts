import { laneOf } from '@berthage/workers';
import { planClaim } from '../../libs/server/runs/src/admission/plan-claim';
import { ASSUMED_BASE_MIB } from '../../libs/server/runs/src/admission/weigh-workflow';
import { note, type Run, type Worker, type World } from './world';

const weighed = ({ id, memoryMib, waitingSince, sentBack, suspect }: Run) => ({
  id,
  waitingSince,
  needMib: memoryMib ?? 0,
  isSentBack: sentBack && suspect,
  startsAlone: false,
  mayKill: false,
});

export const isPassingOver = ({ status, passingOverSince }: Worker) => status === 'ready' && passingOverSince != null;

/** Which of the `due` runs a worker takes by what they state. The simulation learns no needs. */
export function admit(world: World, worker: Worker, due: Run[], slots: number) {
  const { passingOverSince = null } = worker;
  const queueOf = ({ artifactId, placement }: Worker) => `${artifactId} ${placement && laneOf(placement)}`;
  const isEarlier = (other: Worker) =>
    passingOverSince !== null && (other.passingOverSince - passingOverSince || (other.id < worker.id ? -1 : 1)) < 0;
  const plan = planClaim({
    now: world.now,
    slots,
    roomMib: worker.size.memoryMib - ASSUMED_BASE_MIB,
    open: worker.held.map(weighed),
    queued: due.map(weighed),
    passingOverSince,
    isFirstToPassOver: !world.workers.some(
      (other) => isPassingOver(other) && queueOf(other) === queueOf(worker) && isEarlier(other),
    ),
  });
  if (plan.isPassingOver && passingOverSince === null) note(world, 'pass over', worker.id);
  worker.passingOverSince = plan.isPassingOver ? (passingOverSince ?? world.now) : null;
  return due.filter(({ id }) => plan.take.includes(id));
}
