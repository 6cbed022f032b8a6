import { formatResources, type Plan, type SizeEdit } from '@berthage/contracts';
import type { Command } from 'commander';
import { cpuMillis, memoryMib, wholeNumber } from '../arguments';
import { act, type Context } from '../context';
import { preconditionOf, type PreconditionOptions, withExpect, withIfAbsent } from '../preconditions';
import { table } from '../terminal/text';
import { catalogueTable, quotaView } from '../views/sizes';
import { addTenantCommands } from './admin-tenants';

interface Figures {
  cpu: number;
  memory: number;
}
type SizeOptions = Partial<Figures> &
  PreconditionOptions & {
    label?: string;
    memoryRequest?: number;
    priceMicrosPerHour?: number;
    default?: true;
    offer?: true;
  };

export function addAdminCommands(program: Command): void {
  const admin = program
    .command('admin')
    .description('for operators: sizes, plans, quota, organizations, users and the secrets’ key');
  const withFigures = (command: Command, method: 'option' | 'requiredOption' = 'requiredOption'): Command => {
    command[method]('--cpu <vcpu>', 'such as 2 or 500m', cpuMillis);
    return command[method]('--memory <amount>', 'such as 8GB or 512Mi', memoryMib);
  };
  const withSizeOptions = (command: Command): Command =>
    command
      .option('--label <text>', 'what listings call it')
      .option('--memory-request <amount>', 'what placement counts, if less than the ceiling', memoryMib)
      .option('--price-micros-per-hour <n>', 'in millionths of your currency', wholeNumber)
      .option('--default', "make it the installation's default");

  const size = admin.command('size').description('add, edit and retire sizes');
  size
    .command('list')
    .description('list the sizes')
    .action(act(async (context) => context.printAll(await context.client.all('listSizes', {}), catalogueTable)));
  withSizeOptions(withFigures(size.command('create <name>').description('add a size'))).action(
    act(async (context, name: string, options: SizeOptions & Figures) => {
      const body = { ...editOf(options), ...resourcesOf(options), name };
      context.print(await context.client.send('createSize', { body }), (created) => catalogueTable([created]));
    }),
  );
  withSizeOptions(
    withFigures(
      withExpect(size.command('update <name>'), 'offered=true').description(
        'edit a size; running workers keep their copy',
      ),
      'option',
    ),
  )
    .option('--offer', 'offer a retired size again')
    .action(act((context, name: string, options: SizeOptions) => editSize(context, name, editOf(options), options)));
  withExpect(size.command('retire <name>'), 'memoryMib=1024')
    .description('stop offering a size')
    .action(
      act((context, name: string, options: PreconditionOptions) =>
        editSize(context, name, { offered: false }, options),
      ),
    );

  const plan = admin.command('plan').description('list and set plans');
  plan
    .command('list')
    .description('list plans')
    .action(act(async (context) => context.printAll(await context.client.all('listPlans', {}), planTable)));
  withFigures(
    withIfAbsent(withExpect(plan.command('set <name>'), 'maxProjects=3')).description(
      "create or replace a plan: each project's quota, and how many projects",
    ),
  )
    .requiredOption('--max-projects <n>', 'per organization', wholeNumber)
    .action(
      act(async (context, name: string, options: Figures & PreconditionOptions & { maxProjects: number }) => {
        const body = { ...resourcesOf(options), maxProjects: options.maxProjects };
        context.print(await context.client.send('putPlan', { name, query: preconditionOf(options), body }), (saved) =>
          planTable([saved]),
        );
      }),
    );

  addTenantCommands(admin);

  const quota = admin.command('quota').description("override one project's quota");
  withFigures(quota.command('set').description('set the override')).action(
    act(async (context, options: Figures) =>
      context.print(
        await context.client.send('setQuota', { projectId: await context.projectId(), body: resourcesOf(options) }),
        quotaView,
      ),
    ),
  );
  quota
    .command('clear')
    .description("go back to the plan's quota")
    .action(
      act(async (context) =>
        context.print(await context.client.send('clearQuota', { projectId: await context.projectId() }), quotaView),
      ),
    );
}

function resourcesOf({ cpu, memory }: Figures): { cpuMillis: number; memoryMib: number } {
  return { cpuMillis: cpu, memoryMib: memory };
}

function editOf({
  label,
  cpu,
  memory,
  memoryRequest,
  priceMicrosPerHour,
  offer,
  default: isDefault,
}: SizeOptions): SizeEdit {
  return {
    label,
    cpuMillis: cpu,
    memoryMib: memory,
    memoryRequestMib: memoryRequest,
    priceMicrosPerHour,
    offered: offer,
    default: isDefault,
  };
}

async function editSize(context: Context, name: string, body: SizeEdit, options: PreconditionOptions): Promise<void> {
  context.print(await context.client.send('updateSize', { name, query: preconditionOf(options), body }), (edited) =>
    catalogueTable([edited]),
  );
}

function planTable(plans: readonly Plan[]): string {
  return table(
    ['NAME', 'QUOTA PER PROJECT', 'PROJECTS'],
    plans.map((plan) => [plan.name, formatResources(plan), String(plan.maxProjects)]),
  );
}
