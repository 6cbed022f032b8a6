import { type Command, Option } from 'commander';
import { act, type Context } from '../context';
import { TEMPLATE_NAMES, type TemplateName } from '../init/template';

export function addInitCommand(program: Command): void {
  program
    .command('init')
    .description('make this folder a project, with a worker to start from')
    .addOption(new Option('--template <language>').choices(TEMPLATE_NAMES).default('javascript'))
    .action(
      act(async (context: Context, { template }: { template: TemplateName }) => {
        const { init } = await import('../init/init');
        await init(context, template);
      }),
    );
}
