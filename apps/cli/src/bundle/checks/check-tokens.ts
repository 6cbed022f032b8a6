import { textOf } from '../project-files';
import type { Contents, Finding } from './contents';

const SETTINGS_FILE = /(^|\/)(\.npmrc|\.yarnrc(\.yml)?|bunfig\.toml|pnpm-workspace\.yaml|uv\.toml)$/;
/** Matches a credential that is written out. A value that begins with a dollar sign only names a variable. */
const LITERAL_SETTING =
  /(?<![\w-])(_authToken|_auth|_password|npmAuthToken|npmAuthIdent|token|password)["']?[ \t]*[=: ][ \t]*["']?[^\s"'$=:]/i;
const PASSWORD_IN_URL = /:\/\/[^\s/:@]*:[^\s/@$][^\s/@]*@/;

/** Looks for credentials in the package managers' settings. The message quotes nothing of the file. */
export function checkTokens(contents: Contents): Finding[] {
  return contents.files
    .filter(({ name }) => SETTINGS_FILE.test(name) && !name.includes('node_modules/'))
    .filter(({ source }) => {
      const settings = (textOf(source) ?? '').replace(/(^|\s)[#;].*/g, '');
      return LITERAL_SETTING.test(settings) || PASSWORD_IN_URL.test(settings);
    })
    .map(({ source }) => ({
      message:
        `${contents.shown(source)} holds a token or a password, and is uploaded with the code. Put the value in a secret, ` +
        'list that in "installSecrets" in berthage.yaml, and have the file name it, as in ${NPM_TOKEN}.',
      isSure: false,
    }));
}
