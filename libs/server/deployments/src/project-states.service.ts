import { Batcher, HotPath } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { type OwnedProjectState, readProjectStates } from './project-state.store';

/** Reads projects outside any transaction. Callers share a statement, which starts after each has asked, so none gets a stale answer. */
@Injectable()
export class ProjectStates {
  private readonly reads = new Batcher<string, OwnedProjectState | undefined>(async (ids) => {
    const states = await readProjectStates(this.hotPath, ids);
    return ids.map((id) => states.get(id));
  });

  constructor(private readonly hotPath: HotPath) {}

  /** Gives undefined for a deleted project. The caller has to check access to the project. */
  async find(projectId: string): Promise<OwnedProjectState | undefined> {
    const state = await this.reads.add(projectId);
    return state?.isDeleted ? undefined : state;
  }
}
