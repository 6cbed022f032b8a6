import { type Advice, countOf, formatCost, formatResources, type Setup, setupDifferences } from '@berthage/contracts';

type Figures = Pick<Advice, 'environment' | 'present' | 'advised' | 'monthlyCostMicros'>;

/** What to do, and what that costs. `reservedRatio` is the memory that would be reserved, over what is now. */
export function headlineOf(advice: Figures, remedy: string | undefined, reservedRatio: number): string {
  const { environment, present, advised, monthlyCostMicros: cost } = advice;
  if (advised === null) return remedy ?? 'No size is large enough, so the runs have to use less memory.';
  if (setupDifferences(present, advised).length === 0) return remedy ?? `Leave ${environment} as it is.`;

  const action = remedy ?? actionOf(environment, present, advised);
  if (cost && cost.after !== cost.before) {
    const difference = `${formatCost(Math.abs(cost.after - cost.before))} ${cost.after < cost.before ? 'less' : 'more'}`;
    return `${action} It would cost about ${formatCost(cost.after)} a month, which is ${difference}.`;
  }
  const percent = Math.round(100 * Math.abs(reservedRatio - 1));
  const amount = percent === 0 ? 'as much memory as now' : `${percent}% ${reservedRatio < 1 ? 'less' : 'more'} memory`;
  return `${action} It would reserve about ${amount}.`;
}

function actionOf(environment: string, from: Setup, to: Setup): string {
  const parts = [
    to.size.name !== from.size.name && `the size ${to.size.label} (${formatResources(to.size)})`,
    to.escalation?.maxSize !== from.escalation?.maxSize && `a ceiling of ${to.escalation?.maxSize ?? ''}`,
    to.minReplicas !== from.minReplicas && `a minimum of ${countOf(to.minReplicas, 'worker')}`,
    to.maxReplicas !== from.maxReplicas && `up to ${countOf(to.maxReplicas, 'worker')}`,
    to.concurrency !== from.concurrency && `up to ${countOf(to.concurrency, 'run')} per worker`,
  ].filter((part) => part !== false);
  return `Give ${environment} ${new Intl.ListFormat('en-GB').format(parts)}.`;
}
