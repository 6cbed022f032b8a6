import { execFileSync, spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { BIN, cleanEnv, runCli } from '../support/cli';

const home = mkdtempSync(join(tmpdir(), 'berthage-test-'));
writeFileSync(join(home, 'nightly.gz'), '');
afterAll(() => rmSync(home, { recursive: true }));

// A saved script spares each test one of its two starts of the CLI.
for (const shell of ['bash', 'zsh', 'fish'])
  writeFileSync(join(home, `script.${shell}`), (await runCli(`completion ${shell}`, { env: {} })).stdout);

const env = cleanEnv(home, { PATH: `${dirname(BIN)}:${process.env.PATH}`, TERM: 'dumb' });
const has = (shell) => spawnSync(shell, ['--version']).status === 0;
const run = (shell, args) => execFileSync(shell, args, { env, cwd: home, encoding: 'utf8', timeout: 60_000 });

/** Types the line and a tab into an interactive shell, on zsh's pseudo-terminal, and has the shell print what it then holds. */
function typeInto(command, setUp, line) {
  const script = `zmodload zsh/zpty; zpty shell ${command}
    zpty -w shell "$1; berthage() { if [ \\"\\$1\\" = __complete ]; then command berthage \\"\\$@\\"; else echo \\"<\\$*>\\"DONE; fi; }; echo REA''DY"
    zpty -r shell seen '*READY*'; zpty -w shell "$2"$'\\t'; zpty -r shell seen '*DONE*'; zpty -d shell; print -r -- $seen`;
  return /<(.*)>DONE/.exec(run('zsh', ['-fc', script, '-', setUp, line]))[1];
}

const SHELLS = {
  bash: (line) => typeInto('bash --norc -i', 'eval "$(cat script.bash)"', line),
  zsh: (line) => typeInto('zsh -fi', 'autoload compinit; compinit -u; eval "$(cat script.zsh)"', line),
  fish(line) {
    const found = run('fish', ['--no-config', '-c', 'cat script.fish | source; complete -C $argv[1]', line]);
    return line.replace(/^berthage /, '').replace(/\S*$/, found.replace(/\t.*/g, '').trim());
  },
};

describe.each(Object.keys(SHELLS))('%s', (shell) => {
  const isHere = process.env.BERTHAGE_TEST_NEEDS_TOOLS || has(shell === 'bash' ? 'zsh' : shell);
  test.skipIf(!isHere).each([
    ['worker-', 'worker-size'],
    ['--project admin admin size ret', '--project admin admin size retire'],
    ['deploy . --max-r', 'deploy . --max-replicas'],
    ['init --template p', 'init --template python'],
    ['runs list --output=j', 'runs list --output=json'],
    ['sdk-path t', 'sdk-path typescript'],
    ['restore nig', 'restore nightly.gz'],
  ])('completes "%s"', (typed, completed) => {
    expect(SHELLS[shell](`berthage ${typed}`)).toBe(completed);
  });
});
