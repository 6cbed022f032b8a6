import { ApiError } from '@berthage/client';
import type { Invitation, Member, ProjectMember, Role, User } from '@berthage/contracts';
import { Argument, type Command, Option } from 'commander';
import { act, type Context } from '../context';
import { Failure, UsageFailure } from '../failure';
import { preconditionOf, type PreconditionOptions, withExpect } from '../preconditions';
import { loadProjectNames, type ProjectName } from '../project-names';
import { plain, sections, table } from '../terminal/text';
import { expiry, labelOf, leftBehindView, orgTable } from '../views/access';

export const ROLES: readonly Role[] = ['viewer', 'developer', 'admin', 'owner'];

interface Options extends PreconditionOptions {
  org?: string;
  yes?: boolean;
}

export function addMemberCommands(program: Command): void {
  const group = program
    .command('member')
    .description("manage an organization's members, or with --project their roles in that project");
  const command = (usage: string, description: string): Command =>
    group.command(usage).description(description).option('--org <slug>', "default: the project's, or your only one");

  command('list', 'list members').action(act(list));
  command('invite <email>', 'print a link that lets someone join')
    .addOption(new Option('--role <role>').choices(ROLES).default('developer'))
    .action(act(invite));
  command('invitations', 'list open invitations').action(
    act(async (context, options: Options) => {
      const org = await context.org(options.org);
      const invitations = await context.client.all('listInvitations', { org });
      const projectName = await loadProjectNames(
        context.client,
        invitations.map(({ projectId }) => projectId),
        org,
      );
      context.printAll(invitations, () => invitationTable(invitations, projectName));
    }),
  );
  command('uninvite <email>', 'withdraw an invitation, by email or id').action(act(uninvite));
  withExpect(command('set-role <member>', "change a member's role, by email or id"), 'role=viewer')
    .addArgument(new Argument('<role>').choices(ROLES))
    .action(act(setRole));
  withExpect(
    command('remove <member>', 'remove a member, and list what they set up that goes on working'),
    'role=viewer',
  )
    .option('-y, --yes', 'do not ask')
    .action(act(remove));

  const orgs = program.command('org').description('list, leave and delete organizations');
  orgs
    .command('list')
    .description('list your organizations')
    .action(act(async (context) => context.printAll(await context.client.all('listOrgs', {}), orgTable)));
  orgs
    .command('leave <slug>')
    .description('leave an organization')
    .option('-y, --yes', 'do not ask')
    .action(
      act(async (context, org: string, { yes }: Options) => {
        await context.confirm(`Leave ${org}? It takes a new invitation to come back.`, yes);
        context.print(await context.client.send('leaveOrg', { org }), () => `You have left ${org}.`);
      }),
    );
  orgs
    .command('delete <slug>')
    .description('delete an organization with all its projects')
    .option('--force', 'cancel its unfinished runs')
    .option('-y, --yes', 'do not ask')
    .action(
      act(async (context, org: string, { force, yes }: Options & { force?: boolean }) => {
        await context.confirm(`Delete ${org}, with all its projects and runs?`, yes);
        context.print(await context.client.send('deleteOrg', { org, query: { force } }), () => `${org} is deleted.`);
      }),
    );
}

/** Only the flag narrows these commands to a project. The folder that one happens to be in does not. */
async function namedProject(context: Context): Promise<string | undefined> {
  return context.options.project === undefined ? undefined : context.projectId();
}

export function pick(users: readonly User[], who: string, among: string): User {
  const user = users.find(({ id, email }) => id === who || email === who.trim().toLowerCase());
  if (user === undefined) throw new Failure(`There is no ${among} ${who}.`);
  return user;
}

async function findMember(context: Context, who: string, org: string, projectId: string | undefined): Promise<string> {
  if (who.startsWith('usr_')) return who;
  const members = await context.client.all('listMembers', { org }).catch((error: unknown) => {
    // The admin of one project cannot list the organization.
    if (projectId === undefined || !(error instanceof ApiError) || error.problem.code !== 'FORBIDDEN') throw error;
    return context.client.all('listProjectMembers', { projectId });
  });
  return pick(
    members.map(({ user }) => user),
    who,
    `member of ${org} with the email`,
  ).id;
}

async function list(context: Context, options: Options): Promise<void> {
  const projectId = await namedProject(context);
  if (projectId !== undefined)
    return context.printAll(await context.client.all('listProjectMembers', { projectId }), projectMemberTable);
  const org = await context.org(options.org);
  const members = await context.client.all('listMembers', { org });
  const shown = await memberTable(context, org, members);
  context.printAll(members, () => shown);
}

async function invite(context: Context, email: string, { org, role }: Options & { role: Role }): Promise<void> {
  const body = { email, role, projectId: await namedProject(context) };
  context.print(await context.client.send('createInvitation', { org: await context.org(org), body }), (made) =>
    sections(`Send this link to ${plain(made.email)}. It works once, until ${expiry(made.expiresAt)}:`, made.url),
  );
}

async function uninvite(context: Context, who: string, options: Options): Promise<void> {
  const org = await context.org(options.org);
  const open = await context.client.all('listInvitations', { org });
  const meant = open.filter(({ id, email }) => id === who || email === who.trim().toLowerCase());
  if (meant.length === 0) throw new Failure(`${org} has no open invitation ${who}.`);
  for (const { id } of meant) await context.client.call('revokeInvitation', { org, invitationId: id });
  context.say('The invitation is withdrawn.');
}

async function setRole(context: Context, who: string, role: Role, options: Options): Promise<void> {
  const [org, projectId] = [await context.org(options.org), await namedProject(context)];
  const userId = await findMember(context, who, org, projectId);
  const query = preconditionOf(options);
  if (projectId === undefined) {
    const answer = await context.client.send('setMemberRole', { org, userId, query, body: { role } });
    const shown = await memberTable(context, org, [answer.body]);
    return context.print(answer, () => shown);
  }
  if (role === 'owner') throw new UsageFailure('A project has no owner. Leave out --project, or choose admin.');
  context.print(await context.client.send('setProjectRole', { projectId, userId, query, body: { role } }), (member) =>
    sections(
      projectMemberTable([member]),
      member.role !== role &&
        `This has no effect while they are ${member.role} of ${org}: a project can only raise a role.`,
    ),
  );
}

async function remove(context: Context, who: string, options: Options): Promise<void> {
  const [org, projectId] = [await context.org(options.org), await namedProject(context)];
  const userId = await findMember(context, who, org, projectId);
  const from = context.options.project ?? org;
  await context.confirm(`Take away the role of ${who} in ${from}?`, options.yes);
  const query = preconditionOf(options);
  const answer = await (projectId === undefined
    ? context.client.send('removeMember', { org, userId, query })
    : context.client.send('clearProjectRole', { projectId, userId, query }));
  const remaining =
    projectId === undefined ? [] : await context.client.all('listProjectMembers', { projectId }).catch(() => []);
  const kept = remaining.find(({ user }) => user.id === userId)?.role;
  const outcome =
    kept === undefined ? `is removed from ${from}` : `is still ${kept} of ${from}, by their role in ${org}`;
  context.print(answer, (left) => sections(`${plain(who)} ${outcome}.`, leftBehindView(left)));
}

async function memberTable({ client }: Context, org: string, members: readonly Member[]): Promise<string> {
  const projectName = await loadProjectNames(
    client,
    members.flatMap(({ projects }) => projects.map(({ projectId }) => projectId)),
    org,
  );
  return table(
    ['MEMBER', 'NAME', 'ROLE', 'IN PROJECTS', 'ID'],
    members.map(({ user, role, projects }) => [
      labelOf(user),
      plain(user.name),
      role ?? '',
      projects.map((grant) => `${grant.role} of ${projectName(grant.projectId)}`).join(', '),
      user.id,
    ]),
  );
}

function projectMemberTable(members: readonly ProjectMember[]): string {
  return table(
    ['MEMBER', 'NAME', 'ROLE', 'HELD IN', 'ID'],
    members.map(({ user, role, orgRole }) => [
      labelOf(user),
      plain(user.name),
      role,
      role === orgRole ? 'organization' : 'project',
      user.id,
    ]),
  );
}

function invitationTable(invitations: readonly Invitation[], projectName: ProjectName): string {
  return table(
    ['EMAIL', 'ROLE', 'PROJECT', 'EXPIRES', 'ID'],
    invitations.map(({ email, role, projectId, expiresAt, id }) => [
      plain(email),
      role,
      projectId === null ? 'all' : projectName(projectId),
      expiry(expiresAt),
      id,
    ]),
  );
}
