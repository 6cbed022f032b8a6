import type { Call } from '@berthage/access';
import type { Artifact } from '@berthage/contracts';
import { Checked, Route } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import { Artifacts } from './artifacts/artifacts.service';
import type { ChangeRequest } from './changes.service';
import { type Released, Releases } from './releases.service';

type ReleaseCall = Omit<Call<'deploy'>, 'body'>;

@Controller()
export class ReleasesController {
  constructor(
    private readonly artifacts: Artifacts,
    private readonly releases: Releases,
  ) {}

  @Route('uploadArtifact')
  upload(@Checked() { caller, params, request }: Call<'uploadArtifact'>): Promise<Artifact> {
    return this.artifacts.upload(caller, params.projectId, request.raw);
  }

  @Route('deploy')
  async deploy(@Checked() call: Call<'deploy'>): Promise<Released['answer']> {
    return answer(call, await this.releases.deploy(changeRequestOf(call), call.params.environment, call.body));
  }

  @Route('promote')
  async promote(@Checked() call: Call<'promote'>): Promise<Released['answer']> {
    return answer(call, await this.releases.promote(changeRequestOf(call), call.params.environment, call.body));
  }

  @Route('rollBack')
  async rollBack(@Checked() call: Call<'rollBack'>): Promise<Released['answer']> {
    return answer(call, await this.releases.rollBack(changeRequestOf(call), call.params.environment, call.body));
  }
}

export function changeRequestOf({
  caller,
  params,
  query,
  request,
}: Omit<Call<'clearProjectSize'>, 'body'>): ChangeRequest {
  return { caller, projectId: params.projectId, dryRun: query.dryRun, ifMatch: request.headers['if-match'] };
}

function answer({ query, reply }: ReleaseCall, released: Released): Released['answer'] {
  if (query.dryRun) reply.status(200).header('etag', released.etag);
  return released.answer;
}
