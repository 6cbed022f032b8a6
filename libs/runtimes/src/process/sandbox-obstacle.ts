import { readIfThere } from './files';

/** Why workers run without bubblewrap, and what the operator can do about it. */
export interface SandboxObstacle {
  cause: string;
  fix: string;
}

/** How a trial run ended. A program that could not be started has an error, and no output. */
interface Trial {
  error?: NodeJS.ErrnoException;
  status: number | null;
  stderr: string | null;
}

export const SANDBOX_SWITCHED_OFF: SandboxObstacle = {
  cause: 'BERTHAGE_SANDBOX is none',
  fix: 'Unset BERTHAGE_SANDBOX.',
};

/** `setpriv` exits with this when it cannot find the program that it is to run. */
const NOT_FOUND = 127;

/** Ubuntu ships this profile switched off. It lets bubblewrap make a user namespace, and gives what runs inside no rights in it. */
const LOAD_APPARMOR_PROFILE = [
  'sudo apt-get install apparmor-profiles',
  'sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/',
  'sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict',
].join(' && ');

const readSysctl = (name: string): string | undefined => readIfThere(`/proc/sys/${name.replaceAll('.', '/')}`)?.trim();

/** Finds out why a trial run of bubblewrap failed. Its own message is much the same for several causes. */
export function diagnoseSandbox(
  { error, status, stderr }: Trial,
  sysctl = readSysctl,
  platform = process.platform,
): SandboxObstacle {
  if (platform !== 'linux')
    return {
      cause: 'bubblewrap runs only on Linux',
      fix: 'Set BERTHAGE_RUNTIME=docker, or run only code that you trust.',
    };
  if (error?.code === 'ENOENT' || status === NOT_FOUND)
    return {
      cause: 'bubblewrap is not installed',
      fix: 'Install it, on Debian or Ubuntu with: sudo apt-get install bubblewrap',
    };

  for (const [name, allowing] of [
    ['user.max_user_namespaces', 15_000],
    ['kernel.unprivileged_userns_clone', 1],
  ] as const) {
    if (sysctl(name) !== '0') continue;
    return {
      cause: `bubblewrap needs user namespaces, and ${name} is 0`,
      fix: `Allow them: echo ${name}=${allowing} | sudo tee /etc/sysctl.d/60-berthage.conf && sudo sysctl --system`,
    };
  }
  const said = stderr?.trim().split('\n')[0] || (error?.message ?? `exit status ${status}`);
  if (sysctl('kernel.apparmor_restrict_unprivileged_userns') === '1' && /uid map|namespace/.test(said)) {
    return {
      cause: 'AppArmor does not let bubblewrap use a user namespace',
      fix: `Load the AppArmor profile for bubblewrap: ${LOAD_APPARMOR_PROFILE}`,
    };
  }
  return {
    cause: `bubblewrap is installed but fails here (${said})`,
    fix: 'Let the server create user namespaces and mount /proc in them. In a container, use BERTHAGE_RUNTIME=docker or kubernetes.',
  };
}
