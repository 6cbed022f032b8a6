import { execFileSync, spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { bindLinkedFile, Confinement } from './confinement';
import { diagnoseSandbox } from './sandbox-obstacle';

const hasBubblewrap = spawnSync('bwrap', ['--ro-bind', '/', '/', 'true']).status === 0;

function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'berthage-confinement-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

describe('when bubblewrap fails', () => {
  const denied = { status: 1, stderr: 'bwrap: setting up uid map: Permission denied\n' };
  const ubuntu = { 'kernel.apparmor_restrict_unprivileged_userns': '1', 'kernel.unprivileged_userns_clone': '1' };

  test.each([
    ['on Ubuntu 24.04', denied, ubuntu, /^AppArmor .*apparmor_parser -r \S+bwrap-userns-restrict$/],
    ['on Ubuntu 24.04 without it', { error: { code: 'ENOENT' } }, ubuntu, /not installed.*install bubblewrap$/],
    ['under setpriv without it', { status: 127, stderr: 'setpriv: failed to execute bwrap' }, {}, /not installed/],
    ['with no user namespaces', denied, { ...ubuntu, 'user.max_user_namespaces': '0' }, /max_user_namespaces is 0/],
    ["under Debian's old default", denied, { 'kernel.unprivileged_userns_clone': '0' }, /userns_clone=1/],
    [
      'in a container on Ubuntu',
      { status: 1, stderr: "bwrap: Can't mount proc" },
      ubuntu,
      /\(bwrap: Can't mount proc\)/,
    ],
  ])('%s, the cause and its fix are named', (_, trial, sysctls, expected) => {
    const { cause, fix } = diagnoseSandbox(trial, (name) => sysctls[name], 'linux');
    expect(`${cause}. ${fix}`).toMatch(expected);
  });

  test.runIf(process.platform === 'linux')('the boot line has its own words, and does not say to install it', () => {
    const folder = temporaryFolder();
    writeFileSync(join(folder, 'bwrap'), '#!/bin/sh\necho "bwrap: out of luck" >&2; exit 1', { mode: 0o755 });
    vi.stubEnv('PATH', folder);
    onTestFinished(() => void vi.unstubAllEnvs());
    expect(Confinement.detect(2_000_000, true).describe()).toMatch(
      /^none, because bubblewrap is installed but fails here \(bwrap: out of luck\)/,
    );
  });
});

test.runIf(hasBubblewrap)(
  "a resolv.conf that is a link, as on WSL2, can be read in the sandbox, and its target's neighbours cannot",
  () => {
    const root = temporaryFolder();
    for (const folder of ['etc', 'mnt/wsl']) mkdirSync(join(root, folder), { recursive: true });
    writeFileSync(join(root, 'mnt/wsl/resolv.conf'), 'nameserver 192.0.2.1\n');
    writeFileSync(join(root, 'mnt/wsl/neighbour'), '');
    symlinkSync('../mnt/wsl/resolv.conf', join(root, 'etc/resolv.conf'));

    const hidingMnt = ['--ro-bind', '/', '/', '--tmpfs', join(root, 'mnt')];
    const args = [
      ...hidingMnt,
      ...bindLinkedFile(join(root, 'etc/resolv.conf')),
      'sh',
      '-c',
      'cat etc/resolv.conf; ls mnt/wsl',
    ];
    expect(execFileSync('bwrap', args, { cwd: root, encoding: 'utf8' })).toBe('nameserver 192.0.2.1\nresolv.conf\n');
    expect(bindLinkedFile(join(root, 'mnt/wsl/resolv.conf'))).toEqual([]);
  },
);
