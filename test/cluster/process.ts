import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { charges, endReasons, useInstallation } from '../support/fixtures';
import { until } from '../support/wait';
import { agentIn, CONTRACT_SETTINGS, firstExit, runtimeContract } from './contract';
import { PATIENT } from './guest';

/** The api role runs on this machine, and the controller in the guest, as the systemd unit that `launch` starts. */
function useGuestController(guest, launch) {
  const site = useInstallation({ roles: ['api'] });
  let unit;
  const log = () => guest.sh(`journalctl -o cat -u ${unit}`);
  beforeAll(async () => {
    const { DATABASE_URL, REDIS_URL, BERTHAGE_REDIS_PREFIX, BERTHAGE_SECRET_KEY } = site.apis[0].env;
    const settings = {
      ...PATIENT,
      ...CONTRACT_SETTINGS,
      BERTHAGE_REDIS_PREFIX,
      BERTHAGE_SECRET_KEY,
      DATABASE_URL: guest.expose('postgres', DATABASE_URL),
      REDIS_URL: guest.expose('redis', REDIS_URL),
      BERTHAGE_WORKER_API_URL: guest.expose('api', site.url),
    };
    await guest.write(
      '/etc/berthage.env',
      Object.entries(settings)
        .map((pair) => `${pair.join('=')}\n`)
        .join(''),
    );
    site.controller = {
      log,
      async start() {
        unit = await launch();
        await guest.sh(
          `until journalctl -u ${unit} | grep -q 'is listening on'; do systemctl is-active -q ${unit} || { journalctl -u ${unit}; false; }; sleep 8; done`,
        );
      },
      kill: () => guest.sh(`kill -KILL $(systemctl show -P MainPID ${unit})`),
    };
    await site.controller.start();
  });
  // Adopted workers are still in an earlier controller's cgroup.
  afterAll(() =>
    guest.sh('echo 1 | tee /sys/fs/cgroup/system.slice/{controller-*,berthage}.service/cgroup.kill || true'),
  );
  return site;
}

export function processTests(guest) {
  describe('as root', () => asRoot(guest));
  describe('as a user, from the systemd unit', () => asUser(guest));
}

function asRoot(guest) {
  let starts = 0;
  const site = useGuestController(guest, async () => {
    const unit = `controller-${++starts}`;
    await guest.sh(`systemd-run -u ${unit} -p Delegate=yes -p KillMode=process -p EnvironmentFile=/etc/berthage.env \\
      /opt/berthage/bin/berthage server --role controller --data-dir /root/data`);
    return unit;
  });
  runtimeContract({
    site,
    guest,
    enforcement: 'cgroup-v2',
    growsAtShare: 0.88,
    remainsOf: (workerId) => guest.sh(`find /sys/fs/cgroup /var/tmp -maxdepth 4 -name ${workerId} 2>/dev/null || true`),
    hasEnded: async (workerId) =>
      (await guest.sh(`cat /sys/fs/cgroup/system.slice/*/*/${workerId}/cgroup.procs`)) === '',
  });
}

function asUser(guest) {
  const site = useGuestController(guest, async () => {
    await guest.write('/etc/systemd/system/berthage.service', readFileSync('deploy/systemd/berthage.service'));
    await guest.write(
      '/etc/systemd/system/berthage.service.d/test.conf',
      '[Service]\nMemoryMax=12G\nMemoryHigh=11G\nRestart=no\n',
    );
    await guest.sh('useradd --system berthage; systemctl daemon-reload; systemctl start berthage');
    return 'berthage';
  });
  const place = { site, guest };
  const poolLimits = () =>
    guest.sh('cd /sys/fs/cgroup/system.slice/berthage.service/berthage-????????????????; cat memory.high memory.max');

  test('the boot lines give the figures, and warn of a soft limit on the service', async () => {
    const log = await site.controller.log();
    expect(log).toContain(
      'Limits: cgroup-v2 (memory, cpu, pids); pool soft limit 10737418240, hard limit 11811160064 bytes',
    );
    expect(log).toContain('Warning: the service has a soft memory limit of 11811160064 bytes');
    expect(await poolLimits()).toBe('10737418240\n11811160064');
  });

  test('a kill at the ceiling is oom', async () => {
    const { agent } = await agentIn(place);
    await agent.deploy();
    const killed = await agent.run([{ name: 'search', does: 'allocate', amount: 300, policy: 'default' }]);
    expect(endReasons(killed)[0]).toBe('oom');
  });

  test('the pool follows the ceiling, and workers that fill it cost no run its budget', async () => {
    await guest.sh('systemctl set-property --runtime berthage MemoryMax=3G');
    await until(async () => (await poolLimits()) === `${2 ** 30}\n${2 ** 31}`);
    const { agent, world } = await agentIn(place, { size: 'small-2x', minReplicas: 2, maxReplicas: 2, concurrency: 1 });
    await agent.deploy();
    const holder = await agent.submit([
      { name: 'leak', does: 'leak', amount: 600 },
      { name: 'hold', gate: 'release' },
    ]);
    await world.reached('hold');
    const grower = await agent.submit([{ name: 'grow', does: 'allocate', amount: 600 }]);
    expect(await firstExit(agent)).toMatchObject({ verdict: 'host_pressure' });
    expect(await guest.sh("socat -t 120 - TCP:127.0.0.1:4820,shut-none <<<$'GET /readyz HTTP/1.0\\r\\n\\r'")).toContain(
      '200 OK',
    );
    world.open('release');

    const runs = await agent.allEnded([holder, grower]);
    expect(new Set(runs.flatMap(endReasons))).toEqual(new Set(['host_pressure', 'finished']));
    expect(runs.map((run) => [run.status, charges(run)])).toEqual([
      ['completed', 0],
      ['completed', 0],
    ]);
  });

  test('a stop drains the workers, and leaves no cgroup', async () => {
    const { agent } = await agentIn(place, { minReplicas: 1 });
    await agent.deploy();
    await guest.sh('systemctl stop berthage; test ! -e /sys/fs/cgroup/system.slice/berthage.service');
    expect(await firstExit(agent)).toMatchObject({ verdict: 'planned' });
  });
}
