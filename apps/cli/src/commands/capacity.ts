import { type Command, Option } from 'commander';
import { wholeNumber } from '../arguments';
import * as flag from '../capacity/flags';
import { act, type Context } from '../context';

type Calculators = typeof import('../capacity/calculators');

/** The calculators and their readers are loaded only when one is run. */
function lazily(name: keyof Calculators): ReturnType<typeof act> {
  return act(async (context: Context, ...args: never[]) => {
    const calculator: (context: Context, ...args: never[]) => Promise<void> | void = (
      await import('../capacity/calculators')
    )[name];
    await calculator(context, ...args);
  });
}

export function addCapacityCommands(program: Command): void {
  const group = program.command('capacity').description('work out ceilings and node counts; needs no server');
  const withNodes = (command: Command): Command =>
    command
      .option('--nodes <file>', 'from "kubectl describe nodes" or "kubectl get nodes -o json"; - is standard input')
      .option('--tolerate <key>', 'a taint that workers tolerate; repeatable', flag.each(String))
      .option(
        '--other-memory <amount>',
        'what other pods request on each node (default: from the file)',
        flag.memoryOrZero,
      )
      .option('--other-cpu <vcpu>', 'the same, of CPU', flag.cpuOrZero)
      .option('--other-pods <n>', 'how many other pods each node has', wholeNumber)
      .option('--max-pods <n>', 'the most pods on a node (default: from the file, or 110)', wholeNumber)
      .option('--overhead-memory <amount>', 'what the sandbox adds to each worker', flag.memoryOrZero)
      .option('--overhead-cpu <vcpu>', 'the same, of CPU', flag.cpuOrZero);
  const withRule = (command: Command): Command =>
    command
      .option('--rule <headroom>', 'a percentage above the peak, or half', flag.headroom, '25')
      .option('--step <amount>', 'round the ceiling up to a multiple of this', flag.memory);

  withNodes(
    group
      .command('fit')
      .description('how many workers fit on a node')
      .requiredOption('--memory <amount>', "a worker's memory request", flag.memory)
      .option('--cpu <vcpu>', "a worker's CPU request", flag.cpu)
      .addOption(new Option('--allocatable-memory <amount>', 'of a node').argParser(flag.memory).conflicts('nodes'))
      .addOption(new Option('--allocatable-cpu <vcpu>', 'of a node').argParser(flag.cpu).conflicts('nodes')),
  ).action(lazily('fit'));

  withNodes(
    group
      .command('estimate')
      .description('how many nodes a mix of sizes needs')
      .option(
        '--workers <COUNTxSIZE>',
        "one environment's, such as 10xsmall-2x, 10x500m/1Gi or 10x1/2Gi..8Gi; repeatable",
        flag.each(flag.workers),
      )
      .addOption(
        new Option('--installation', 'every running environment of the server; for operators').conflicts('workers'),
      )
      .option(
        '--node <[NAME=][COUNTx]CPU/MEMORY[@PRICE]>',
        'allocatable, such as large=3x7800m/30Gi@0.38; repeatable',
        flag.each(flag.node),
      )
      .option(
        '--pod <[NAME=][COUNTx]CPU/MEMORY>',
        'another pod, such as 500m/1Gi, or 500m..4/1Gi..2Gi with limits; repeatable',
        flag.each(flag.pod),
      )
      .option('--quota <CPU/MEMORY>', 'all the quota granted, to see how far it oversells', flag.resources)
      .option('--spare-nodes <n>', 'how many nodes may be lost', wholeNumber, 1)
      .option('--no-rollout', 'leave out the extra worker of each environment')
      .option('--no-control-plane', "leave out Berthage's own pods")
      .option('--databases', 'PostgreSQL and Redis run in the cluster'),
  ).action(lazily('estimate'));

  withRule(
    group
      .command('headroom')
      .description('the ceiling for a peak, measured or estimated from the size of a transcript')
      .addOption(
        new Option('--peak <amount>', 'the highest peak').argParser(flag.memory).conflicts(['point', 'transcript']),
      )
      .option('--point <TRANSCRIPT=PEAK>', 'a measurement, such as 600Mi=2178Mi; repeatable', flag.each(flag.point))
      .option('--transcript <amount>', 'the size to estimate the peak for', flag.memory),
  )
    .option('--memory <amount>', 'check this ceiling instead of choosing one', flag.memory)
    .option('--allocatable-memory <amount>', 'also say how many fit on such a node', flag.memory)
    .action(lazily('headroom'));

  withRule(
    group
      .command('peaks <file>')
      .description('the spread of peaks in CSV, TSV, "kubectl top pod" or a Prometheus result; - is standard input')
      .option('--request <amount>', 'count the peaks above this memory request', flag.memory)
      .option('--from-request <amount>', "today's request, to count those that the new one exposes", flag.memory)
      .option('--ceiling <amount>', 'count the peaks above this ceiling', flag.memory)
      .option('--max-ratio <n>', 'refuse a ceiling over this many times the request', flag.ratio),
  )
    .option('--unit <unit>', 'of bare numbers, such as Mi, GB or bytes')
    .option('--column <heading>', 'the column with the peaks, or its number from 1')
    .addOption(new Option('--decimal <mark>', 'where 1,234 can be read two ways').choices(['point', 'comma']))
    .option('--container <name>', 'only this container')
    .action(lazily('peaks'));
}
