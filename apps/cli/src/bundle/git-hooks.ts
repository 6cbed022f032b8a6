import { SHELL_COMMAND, SHELL_KEYWORDS } from './read-install';

const RUNS_HOOK_TOOL =
  /^(\w+=\S* )*((npx|bunx|pnpm|yarn|npm)( exec| dlx| run| -\S+)* )?(\S*\/)?(husky|lefthook|simple-git-hooks|pre-commit)(@\S+)?( |$)/;
const TOUCHES_HOOKS = /\.husky\b|\.git\/hooks\b|\.githooks\b|core\.hooksPath|(require|import)\(\\?['"]husky/i;

/**
 * Git hooks cannot be set up on a server, which has neither the repository nor, often, the tool. Each such command
 * becomes `true`, so that the rest of the script still runs. Undefined if there is no rest.
 */
export function withoutGitHooks(script: string): string | undefined {
  const edited = script.replace(SHELL_COMMAND, (text) => {
    const command = text.replace(SHELL_KEYWORDS, '').trim();
    return RUNS_HOOK_TOOL.test(command) || TOUCHES_HOOKS.test(command) ? text.replace(command, 'true') : text;
  });
  return edited !== script && /^(true|[\s;&|()])*$/.test(edited) ? undefined : edited;
}
