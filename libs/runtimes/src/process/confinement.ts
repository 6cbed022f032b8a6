import { spawnSync } from 'node:child_process';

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
    readonly sandboxes: boolean,
  ) {}

  /** Tries each tool, since one that is installed may still be forbidden here. */
  static detect(firstUid: number, wantsSandbox: boolean): Confinement {
    const works = (confinement: Confinement): boolean => {
      const [command = '', ...args] = confinement.wrap(['/bin/sh', '-c', 'exit 0'], firstUid, {
        readOnly: [],
        writable: [],
        hidden: [],
      });
      return spawnSync(command, args, { stdio: 'ignore', cwd: '/' }).status === 0;
    };
    const switchesUid = process.getuid?.() === 0 && works(new Confinement(true, false));
    return new Confinement(switchesUid, wantsSandbox && works(new Confinement(switchesUid, true)));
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
    if (this.sandboxes)
      return `${this.switchesUid ? 'a uid per project, and ' : ''}bubblewrap; workers share the host's network`;
    if (this.switchesUid)
      return "a uid per project; without bubblewrap, workers see the host's public files and processes";
    return 'none: workers run as this user and can read the data folder. Install bubblewrap, or run only code that you trust';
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
      ...mounts.hidden.filter(isInSystemFolder).flatMap((folder) => ['--tmpfs', folder]),
      ...mounts.readOnly.flatMap((folder) => ['--ro-bind', folder, folder]),
      ...mounts.writable.flatMap((folder) => ['--bind', folder, folder]),
      ...(mounts.temporary ? ['--symlink', mounts.temporary, SHORT_TMPDIR, '--setenv', 'TMPDIR', SHORT_TMPDIR] : []),
    ];
    return [...(this.switchesUid ? asUid : []), ...(this.sandboxes ? sandbox : []), ...command];
  }
}

function isInSystemFolder(path: string): boolean {
  return SYSTEM_FOLDERS.some((folder) => path.startsWith(`${folder}/`));
}
