import { type Check, failed, ok, warning } from '@berthage/contracts';
import { probeRuntime, type RuntimeFacts } from '@berthage/fleet';
import type { Settings } from '@berthage/platform';
import { checkPasswords } from './check-passwords';

type HostFacts = NonNullable<RuntimeFacts['host']>;

const FIX_OF_RUNTIME = {
  process: 'Set BERTHAGE_ENFORCEMENT=watchdog or BERTHAGE_SANDBOX=none to do without the part that fails.',
  docker: 'Start Docker, and check DOCKER_HOST and that this user may use its socket.',
  kubernetes: "Check KUBECONFIG, or the pod's service account and its role.",
};

export async function checkRuntime(settings: Settings): Promise<Check[]> {
  let facts: RuntimeFacts;
  try {
    facts = await probeRuntime(settings);
  } catch (error) {
    return [failed('runtime', (error as Error).message, FIX_OF_RUNTIME[settings.runtime])];
  }
  if (facts.host === undefined) return [ok('runtime', facts.summary)];
  const { limits, confinement } = facts.host;
  const { gap, switchesUid, summary } = confinement;
  return [
    checkLimits(limits, settings),
    gap ? warning('confinement', gap.detail, gap.fix) : ok('confinement', summary),
    ...(await checkPasswords(settings, { sandboxes: gap === undefined, switchesUid })),
  ];
}

function checkLimits({ hasCgroups, summary, warnings }: HostFacts['limits'], { enforcement }: Settings): Check {
  const delegate = 'Give the server a cgroup of its own: systemd-run --user --scope -p Delegate=yes berthage server';
  if (!hasCgroups)
    return warning('limits', summary, enforcement === 'watchdog' ? 'Unset BERTHAGE_ENFORCEMENT.' : delegate);
  if (warnings.length === 0) return ok('limits', summary);
  return warning('limits', [summary, ...warnings].join('; '), 'Remove the soft limit (MemoryHigh=).');
}
