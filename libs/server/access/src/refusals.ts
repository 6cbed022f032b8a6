import { type Operation, type OperationName, operations, type ProblemCode } from '@berthage/contracts';
import { Problem } from '@berthage/platform';
import type { Caller } from './caller';
import type { AccessDecision } from './decide-access';

const EDITS_CATALOGUE = new Set<OperationName>(['createSize', 'updateSize']);

/** Every way to give workers other numbers: setting a size or a ceiling, editing a size, or importing raw resources. */
function changesSize({ operation, body }: Caller): boolean {
  const { access }: Operation = operations[operation];
  if (operation === 'createEnvironment') return (body as { legacyResources?: object }).legacyResources !== undefined;
  if (operation === 'updateEnvironment') return (body as { escalation?: object | null }).escalation !== undefined;
  return access === 'resize' || EDITS_CATALOGUE.has(operation);
}

/** An incident's fix may or may not change a size, and these refusals show that it would have. */
const REFUSALS_OF_SIZE = /^(SERVICE_TOKEN_CANNOT_RESIZE|QUOTA_EXCEEDED|SIZE_)/;

export function refusesResize(caller: Caller, code: ProblemCode): boolean {
  return caller.operation === 'fixIncident' ? REFUSALS_OF_SIZE.test(code) : changesSize(caller);
}

export function suspended(): Problem {
  return new Problem('ORG_SUSPENDED', 'The organization is suspended. An operator can resume it.');
}

export function refusalFor(decision: AccessDecision, caller: Caller, name: string): Problem | undefined {
  switch (decision.kind) {
    case 'allowed':
      return undefined;
    case 'hidden':
      return Problem.notFound(name);
    case 'suspended':
      return suspended();
    case 'needs_role':
      return new Problem(
        'FORBIDDEN',
        decision.role === 'operator'
          ? 'Only an operator may do this.'
          : `This needs the role ${decision.role} or higher.`,
      );
    case 'needs_scope':
      return new Problem('FORBIDDEN', `This needs a token with the scope ${decision.scopes.join(' or ')}.`);
    case 'other_environment':
      return new Problem('FORBIDDEN', `This token works in the environment ${decision.own} only.`);
    case 'needs_person':
      return refusesResize(caller, 'SERVICE_TOKEN_CANNOT_RESIZE')
        ? new Problem(
            'SERVICE_TOKEN_CANNOT_RESIZE',
            'A service token cannot change a size. A developer can, in Studio or with "berthage worker-size set"; deploys then keep it.',
          )
        : new Problem('FORBIDDEN', 'A service token cannot do this. It takes a personal key, or signing in.');
  }
}
