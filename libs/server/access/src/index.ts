export * from './access.module';
export * from './access.service';
export { actorOf } from './audit/audit.store';
export type * from './caller';
export { conditionErrors } from './ci/conditions';
export * from './ci/issuers';
export { countTrusts, deleteTrust, findTrust, findTrustsCreatedBy, insertTrust, listTrusts } from './ci/trusts.store';
export {
  type Creator,
  findServiceToken,
  findWorkingTokensCreatedBy,
  issueCredential,
  listServiceTokens,
  revokeCredential,
  toServiceToken,
} from './credentials/credentials.store';
export { decideAccess, highestRole, type Scope } from './decide-access';
export * from './operators/first-operator';
export * from './operators/recover-access';
export * from './orgs/invitations.service';
export * from './orgs/members.service';
export { getMember, listMembers, removeFromOrg, saveRole } from './orgs/members.store';
export * from './orgs/orgs.service';
export { countOrgs, lockOrg, markOrgDeleted } from './orgs/orgs.store';
export * from './precondition';
export * from './principal';
export * from './project-access.store';
export { issueRunToken } from './run-tokens/run-tokens.store';
export { issueLink } from './sign-in/links.store';
export * from './token-screen';
export * from './tokens';
