import { MANIFEST_FILE } from '@berthage/contracts';
import type { Command } from 'commander';
import { act, type Context } from '../context';

export function addDevCommand(program: Command): void {
  program
    .command('dev')
    .argument('[dir]', `the folder with ${MANIFEST_FILE}`)
    .description('run the folder here as a customer-hosted worker, and restart it when a file changes')
    .option('--env <name>', 'the environment, which is created if it is missing', 'dev')
    .action(
      act(async (context: Context, dir: string | undefined, { env }: { env: string }) => {
        const { develop } = await import('../dev/develop');
        await develop(context, dir, env);
      }),
    );
}
