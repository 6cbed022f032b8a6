import { execFile, spawnSync } from 'node:child_process';
import { chmodSync, chownSync, mkdirSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, describe, expect, test } from 'vitest';
import { BIN } from '../support/cli';
import { shell } from '../support/confinement';
import { deployedAgent, host, useInstallation } from '../support/fixtures';
import { until } from '../support/wait';

const NOBODY = 65534;
const AS_NOBODY = ['setpriv', `--reuid=${NOBODY}`, `--regid=${NOBODY}`, '--clear-groups'];
/** An ordinary user cannot run the server from a clone in root's home. */
const canSimulate =
  host.switchesUid && spawnSync('unshare', ['--mount', ...AS_NOBODY, process.execPath, BIN, '--version']).status === 0;

function write(path, text, mode = 0o644) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text, { mode });
}

/**
 * A server that runs as an ordinary user, in a mount namespace of its own. `prepare` fills the installation's folder, and
 * returns the `folders` that the server sees in the place of this machine's.
 */
function useSimulatedHost(prepare) {
  const site = useInstallation(() => {
    chownSync(site.folder, NOBODY, NOBODY);
    const { folders, env } = prepare(site.folder);
    const mounts = folders.map((folder) => `mount --bind ${join(site.folder, folder)} ${folder}`);
    const launcher = ['unshare', '--mount', 'sh', '-ec', `${mounts.join('; ')}; exec "$@"`, 'sh', ...AS_NOBODY];
    return { launcher, env: { BERTHAGE_ON_SHUTDOWN: 'drain', ...env } };
  });
  afterAll(() => site.controller?.stop());
  return site;
}

describe.runIf(canSimulate && host.sandboxes)('as an ordinary user with bubblewrap, on a host like WSL2', () => {
  const site = useSimulatedHost((root) => {
    write(join(root, 'mnt/wsl/resolv.conf'), 'nameserver 127.0.0.153\n');
    write(join(root, 'mnt/wsl/neighbour'), '');
    write(join(root, 'etc/passwd'), `nobody:x:${NOBODY}:${NOBODY}::/:/bin/sh\n`);
    symlinkSync('/mnt/wsl/resolv.conf', join(root, 'etc/resolv.conf'));
    return { folders: ['/mnt', '/etc'] };
  });

  test('a worker knows the name server, and sees nothing else of the folder that names it', async () => {
    expect(site.controller.stdout).toContain('Confinement: bubblewrap;');
    const { agent } = await deployedAgent(site);
    expect(await shell(agent, 'node -p "dns.getServers().join()"; ls /mnt/wsl')).toBe('127.0.0.153\nresolv.conf\n');
  });

  test("a worker cannot read the data folder, the server's variables or another project's things, or change its code", async () => {
    const [{ agent }, { agent: other }] = [await deployedAgent(site), await deployedAgent(site)];
    const [otherCode, otherHome] = (await shell(other, 'touch ~/note; pwd; echo ~')).split('\n');
    const [{ pid }] = await other.settlesAt(1);
    for (const path of [
      `${site.controller.dataDir}/runtime.json`,
      `/proc/${site.controller.child.pid}/environ`,
      `/proc/${pid}/environ`,
      `${otherCode}/worker.js`,
      `${otherHome}/note`,
    ]) {
      expect(statSync(path).isFile()).toBe(true);
      expect(await shell(agent, `cat ${path}`)).toContain('No such file');
    }
    expect(await shell(agent, 'touch worker.js')).toContain('Read-only');
  });
});

describe.runIf(canSimulate)('as an ordinary user, on a host like Ubuntu 24.04', () => {
  const site = useSimulatedHost((root) => {
    write(join(root, 'proc/sys/kernel/apparmor_restrict_unprivileged_userns'), '1\n');
    write(join(root, 'bin/bwrap'), '#!/bin/sh\necho "bwrap: setting up uid map: Permission denied" >&2; exit 1', 0o755);
    return { folders: ['/proc/sys/kernel'], env: { PATH: `${join(root, 'bin')}:${process.env.PATH}` } };
  });
  const CAUSE = 'because AppArmor does not let bubblewrap use a user namespace';
  const FIX = /apparmor_parser -r \S+bwrap-userns-restrict/;

  test('the boot line and doctor name AppArmor, and both warn once there is a second organization', async () => {
    const server = site.controller;
    expect(server.stdout).toContain(`Confinement: none, ${CAUSE}.`);
    expect(server.stdout).not.toContain('organizations share');

    await site.call('createOrg', { body: { slug: 'second' } });
    await server.stop();
    await server.start();
    await until(() => server.stdout.includes('Warning: 2 organizations share this host'));
    expect(server.stdout).toMatch(FIX);

    const [program, ...args] = [...server.launcher, process.execPath, BIN, 'doctor', '--json'];
    const env = { ...server.env, BERTHAGE_URL: site.url, BERTHAGE_TOKEN: site.token };
    // It exits with 1, because the tests' PostgreSQL asks for no password.
    const { stdout } = await promisify(execFile)(program, [...args, '--data-dir', server.dataDir], { env }).catch(
      (failure) => failure,
    );
    const advice = { status: 'warning', detail: expect.stringContaining(CAUSE), fix: expect.stringMatching(FIX) };
    expect(JSON.parse(stdout).checks.filter(({ name }) => ['confinement', 'tenants'].includes(name))).toEqual([
      { name: 'confinement', ...advice },
      { name: 'tenants', ...advice },
    ]);
  });
});

describe.runIf(host.switchesUid)('as root without bubblewrap', () => {
  const site = useInstallation({ env: { BERTHAGE_SANDBOX: 'none', BERTHAGE_SCRATCH_MIB: '16' } });

  test('a worker can write past its scratch limit in a folder that is open to all, as the boot line says', async () => {
    expect(site.controller.stdout).toMatch(/Confinement: only a uid per project.* can write past their scratch limit/);
    const open = join(site.folder, 'open');
    mkdirSync(open);
    chmodSync(open, 0o1777);
    chmodSync(site.folder, 0o711);
    const { agent } = await deployedAgent(site);
    await shell(agent, `head -c 20M /dev/zero > ${open}/file`);
    expect(statSync(join(open, 'file')).size).toBe(20 * 2 ** 20);
  });
});
