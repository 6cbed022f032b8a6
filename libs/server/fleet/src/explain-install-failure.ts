import type { DeploymentError } from '@berthage/contracts';

const SHOWN_LINES = 20;

/** npm follows a mistake in a lockfile with the whole usage of `npm ci`. */
const NPM_USAGE =
  /^npm (?:error|ERR!) Clean install a project\n[^]*?^npm (?:error|ERR!) Run "npm help ci" for more info$/m;
/** What package managers print around a cause, often in more lines than are shown. */
const NOISE = [
  /^\s*$/,
  /^npm (error|ERR!)\s*$/,
  /^npm (warn deprecated|WARN deprecated|notice)/,
  /^npm (error|ERR!) A complete log of this run/,
  /^(npm (error|ERR!) )?gyp (info|ERR! (stack +at|System|command|cwd|node -v|node-gyp -v|not ok))/,
  /^(npm (error|ERR!))?\s+at .*(:\d+\)?|\(<anonymous>\))$/,
  /^(Collecting|Requirement already satisfied:|Progress: resolved) |^ +(Downloading|Using cached) /,
  /^ +note: This (error originates from a subprocess|is an issue with the package)/,
];

/** The install script prints this last if the worker's command could not start. */
const FAILED_START_CHECK = /^berthage: command: (.+): (not found|no such file)$/;
const PROGRAM_NOT_FOUND = /sh: (?:(?:line )?\d+: )?([\w.+-]+): (?:command )?not found$/m;

const ASK_THE_OPERATOR = 'Have it installed on the server, or in the image that workers run on';
const INSTEAD: Record<string, string> = {
  uv: 'use "install: python3 -m pip install uv && uv sync --frozen --no-dev"',
  poetry: 'use "install: python3 -m pip install poetry && poetry install --only main"',
  pipenv: 'use "install: python3 -m pip install pipenv && pipenv sync"',
  pip: 'use "python3 -m pip"',
  pip3: 'use "python3 -m pip"',
  python: 'use "python3"',
  pnpm: 'start the worker with "node" and its file',
  yarn: 'start the worker with "node" and its file',
  bun: 'use "npx -y bun install" to install, and "node" to start the worker',
};

/** The first that matches the output is given. */
const ADVICE: [pattern: RegExp, advice: string][] = [
  [
    /`npm ci` command can only install with an existing/,
    '"npm ci" needs a package-lock.json that it can read. Run "npm install", and see that no ignore file lists the lockfile.',
  ],
  [
    /`npm ci` can only install packages when/,
    'package-lock.json does not match package.json. Run "npm install", and deploy again.',
  ],
  [
    /ERR_PNPM_(OUTDATED_LOCKFILE|NO_LOCKFILE|LOCKFILE_CONFIG_MISMATCH)/,
    'pnpm-lock.yaml is missing or out of date. Run "pnpm install", and deploy again.',
  ],
  [
    /lockfile needs to be updated, but yarn|lockfile would have been (created|modified)/,
    'yarn.lock is out of date. Run "yarn install", and deploy again.',
  ],
  [
    /lockfile at `uv\.lock` needs to be updated|Unable to find lockfile at `uv\.lock`/,
    'uv.lock is missing or out of date. Run "uv lock", and deploy again.',
  ],
  [
    /Unsupported URL Type "(workspace|catalog|link):/,
    'npm cannot read this project\'s dependencies. Use "install: pnpm install --frozen-lockfile", or the package manager that wrote them.',
  ],
  [
    /code E40[13]$|ERR_PNPM_FETCH_40[13]/m,
    'The registry refused the request. Set its token with "berthage secret set", list that secret in installSecrets, and name it in .npmrc.',
  ],
  [
    /code E404$|ERR_PNPM_FETCH_404/m,
    'The registry has no such package. A private one needs a token in installSecrets. One of your workspace needs "bundle: workspace" in berthage.yaml.',
  ],
  [
    /No interpreter found for Python|Failed to download \S*python-build-standalone/,
    'The server lacks the Python that the project asks for, and uv could not download it. Change .python-version, or list it in .berthageignore.',
  ],
  [
    /^berthage: pip could not be fetched/m,
    `The image has no pip. ${ASK_THE_OPERATOR}, or make PIP_INDEX_URL or HTTPS_PROXY a secret, and list it in installSecrets.`,
  ],
  [/No module named pip$/m, `The server's Python has no pip. ${ASK_THE_OPERATOR}. Debian calls it python3-pip.`],
  [
    /ensurepip is not\s+available/,
    'The server\'s Python cannot make virtual environments. Use "python3 -m pip install", which needs none here.',
  ],
  [
    /Retrying \(Retry\(total=0,/,
    'pip could not reach its index. If the server needs a proxy, make HTTPS_PROXY a secret, and list it in installSecrets.',
  ],
];

interface Explanation {
  code: DeploymentError['code'];
  message: string;
  /** The lines of the output that show the cause. */
  lines: string[];
}

/** For an install that exited with an error. */
export function explainInstallFailure(evidence: string, output: readonly string[]): Explanation {
  const lines = output
    .join('\n')
    .replace(NPM_USAGE, '')
    .split('\n')
    .filter((line) => !NOISE.some((noise) => noise.test(line)));

  const [, missing, problem] = FAILED_START_CHECK.exec(lines.at(-1) ?? '') ?? [];
  if (missing !== undefined) {
    const message =
      problem === 'not found'
        ? `The command runs ${missing}. ${adviceOnMissing(missing)}`
        : `The command needs ${missing}, which is not in the bundle, and which the install did not make. ` +
          'Correct the path, build the file in "install", or see that no ignore file lists it.';
    return { code: 'STARTUP_FAILED', message, lines: [] };
  }

  const shown = lines.slice(-SHOWN_LINES);
  const program = PROGRAM_NOT_FOUND.exec(shown.join('\n'))?.[1];
  const text = lines.join('\n');
  const advice = ADVICE.find(([pattern]) => pattern.test(text))?.[1] ?? (program && adviceOnMissing(program));
  const message = `The install failed: ${evidence}.${advice ? ` ${advice}` : ''}`;
  return { code: 'INSTALL_FAILED', message, lines: shown };
}

function adviceOnMissing(program: string): string {
  const fix = Object.hasOwn(INSTEAD, program)
    ? `${ASK_THE_OPERATOR}, or ${INSTEAD[program]}.`
    : `If a package provides it, have "install" install that package, and mind that "--omit=dev" skips devDependencies. Otherwise, ${ASK_THE_OPERATOR.toLowerCase()}.`;
  return `The server has no ${program}. ${fix}`;
}
