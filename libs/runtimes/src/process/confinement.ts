import { spawnSync, type SpawnSyncReturns } from 'node:child_process';
import { existsSync, lstatSync, readlinkSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import type { ConfinementGap } from '@berthage/contracts';
import { diagnoseSandbox, SANDBOX_SWITCHED_OFF, type SandboxObstacle } from './sandbox-obstacle';

const SYSTEM_FOLDERS = [
  '/usr',
  '/bin',
  '/sbin',
  '/lib',
  '/lib32',
  '/lib64',
  '/etc',
  '/opt',
  '/nix',
  '/run/systemd/resolve',
];

/** A Unix socket's path has at most 107 bytes. Inside the data folder, that is too few for Python's multiprocessing. */
const SHORT_TMPDIR = '/scratch';

export interface Mounts {
  readOnly: string[];
  writable: string[];
  /** Folders that stay out of sight even if they lie inside a system folder. */
  hidden: string[];
  /** A writable folder that the sandbox also shows under a short name, which it makes `TMPDIR`. */
  temporary?: string;
}

/** How far this host lets tenant code be kept from the server and from other tenants. */
export class Confinement {
  private constructor(
    readonly switchesUid: boolean,
    private readonly obstacle?: SandboxObstacle,
  ) {}

  /** Tries each tool, since one that is installed may still be forbidden here. */
  static detect(firstUid: number, wantsSandbox: boolean): Confinement {
    const tryOut = (confinement: Confinement): SpawnSyncReturns<string> => {
      const [command = '', ...args] = confinement.wrap(['/bin/sh', '-c', 'exit 0'], firstUid, {
        readOnly: [],
        writable: [],
        hidden: [],
      });
      return spawnSync(command, args, { stdio: ['ignore', 'ignore', 'pipe'], encoding: 'utf8', cwd: '/' });
    };
    const switchesUid = process.getuid?.() === 0 && tryOut(new Confinement(true, SANDBOX_SWITCHED_OFF)).status === 0;
    if (!wantsSandbox) return new Confinement(switchesUid, SANDBOX_SWITCHED_OFF);
    const trial = tryOut(new Confinement(switchesUid));
    return new Confinement(switchesUid, trial.status === 0 ? undefined : diagnoseSandbox(trial));
  }

  get sandboxes(): boolean {
    return this.obstacle === undefined;
  }

  get gap(): ConfinementGap | undefined {
    return (
      this.obstacle && {
        detail: `There is no sandbox, because ${this.obstacle.cause}. ${this.exposure}.`,
        fix: this.obstacle.fix,
      }
    );
  }

  /** How many generations below the supervisor the worker's own process is: bubblewrap adds itself and an init. */
  get depth(): number {
    return this.sandboxes ? 3 : 1;
  }

  /** Whether a worker may be unable to reach a program at this path. */
  hides(path: string): boolean {
    return (this.switchesUid || this.sandboxes) && !isInSystemFolder(path);
  }

  describe(): string {
    if (this.obstacle === undefined)
      return `${this.switchesUid ? 'a uid per project, and ' : ''}bubblewrap; workers share the host's network`;
    return `${this.switchesUid ? 'only a uid per project' : 'none'}, because ${this.obstacle.cause}. ${this.exposure}`;
  }

  wrap(command: readonly string[], uid: number, mounts: Mounts): string[] {
    const asUid = ['setpriv', `--reuid=${uid}`, `--regid=${uid}`, '--clear-groups', '--no-new-privs'];
    const sandbox = [
      ...[
        'bwrap',
        '--unshare-pid',
        '--unshare-ipc',
        '--unshare-uts',
        '--proc',
        '/proc',
        '--dev',
        '/dev',
        '--tmpfs',
        '/tmp',
      ],
      ...SYSTEM_FOLDERS.flatMap((folder) => ['--ro-bind-try', folder, folder]),
      ...bindLinkedFile('/etc/resolv.conf'),
      ...mounts.hidden.filter(isInSystemFolder).flatMap((folder) => ['--tmpfs', folder]),
      ...mounts.readOnly.flatMap((folder) => ['--ro-bind', folder, folder]),
      ...mounts.writable.flatMap((folder) => ['--bind', folder, folder]),
      ...(mounts.temporary ? ['--symlink', mounts.temporary, SHORT_TMPDIR, '--setenv', 'TMPDIR', SHORT_TMPDIR] : []),
    ];
    return [...(this.switchesUid ? asUid : []), ...(this.sandboxes ? sandbox : []), ...command];
  }

  private get exposure(): string {
    return this.switchesUid
      ? "Workers see the host's public files and processes, and can write past their scratch limit in folders such as /tmp"
      : "Workers run as the server's user, and can read the operator's key and the secrets' key";
  }
}

/**
 * Bubblewrap's arguments for a file that may be a link out of the system folders, as /etc/resolv.conf leads into /mnt/wsl
 * on WSL2 and into /run under NetworkManager. Only the file is shown, since its folder can hold sockets such as Docker's.
 */
export function bindLinkedFile(path: string): string[] {
  // This also rules out a loop of links.
  if (!existsSync(path)) return [];
  for (let link = path; lstatSync(link, { throwIfNoEntry: false })?.isSymbolicLink();) {
    link = resolve(dirname(link), readlinkSync(link));
    if (!isInSystemFolder(link)) return ['--ro-bind-try', path, link];
  }
  return [];
}

function isInSystemFolder(path: string): boolean {
  return SYSTEM_FOLDERS.some((folder) => path.startsWith(`${folder}/`));
}
