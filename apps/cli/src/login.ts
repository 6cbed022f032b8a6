import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { EXIT, Failure, UsageFailure } from './failure';
import type { Environment } from './invocation';

export const DEFAULT_URL = 'http://127.0.0.1:4820';

export interface Login {
  url: string;
  token: string;
  /** Where the key came from. */
  source: string;
  /** Whether signing in made the key, in which case nothing else uses it and signing out may revoke it. */
  isOwnKey?: boolean;
}

function variable(env: Environment, name: string): string | undefined {
  return env[name]?.trim() || undefined;
}

/** As `homedir`, which reads HOME everywhere but on Windows. */
function homeOf(env: Environment): string {
  return (process.platform !== 'win32' && env.HOME) || homedir();
}

function read(path: string): string | undefined {
  try {
    return readFileSync(path, 'utf8').trim();
  } catch {
    return undefined;
  }
}

export function defaultDataDir(env: Environment): string {
  return (
    variable(env, 'BERTHAGE_DATA_DIR') ??
    join(variable(env, 'XDG_DATA_HOME') ?? join(homeOf(env), '.local', 'share'), 'berthage')
  );
}

function loginFile(env: Environment): string {
  return join(variable(env, 'XDG_CONFIG_HOME') ?? join(homeOf(env), '.config'), 'berthage', 'login.json');
}

export function checkUrl(url: string, from: string): string {
  if (!/^https?:\/\//.test(url) || !URL.canParse(url))
    throw new UsageFailure(`${from} must be a URL such as ${DEFAULT_URL}.`);
  return url.replace(/\/+$/, '');
}

export function checkToken(token: string, from: string): string {
  if (!/^[\x21-\x7e]+$/.test(token))
    throw new Failure(`${from} is not a key: it is empty, or has spaces or special characters in it.`, EXIT.signedOut);
  return token;
}

export function storedLogin(env: Environment): Login | undefined {
  const text = read(loginFile(env));
  if (text === undefined) return undefined;
  try {
    const { url, token, isOwnKey } = JSON.parse(text) as Login;
    return { url: url.trim(), token: token.trim(), source: loginFile(env), isOwnKey };
  } catch {
    throw new Failure(`${loginFile(env)} is damaged. Run "berthage auth login" again.`, EXIT.signedOut);
  }
}

/** The server that is running on this data folder, if this user may read its first key. */
export function localLogin(dataDir: string): Login | undefined {
  const source = join(dataDir, 'admin-token');
  const token = read(source);
  return token === undefined ? undefined : { url: read(join(dataDir, 'url')) ?? DEFAULT_URL, token, source };
}

/** The variables come first, then the stored login, then the local server. A key that was saved for one server goes to no other. */
export function findLogin(env: Environment): Login {
  const givenUrl = variable(env, 'BERTHAGE_URL');
  const url = givenUrl && checkUrl(givenUrl, 'BERTHAGE_URL');
  const token = variable(env, 'BERTHAGE_TOKEN');
  if (url && token) return { url, token: checkToken(token, 'BERTHAGE_TOKEN'), source: 'BERTHAGE_TOKEN' };

  const saved = [storedLogin(env), localLogin(defaultDataDir(env))].find(
    (login) => login && (url === undefined || login.url === url),
  );
  if (token)
    return { url: saved?.url ?? DEFAULT_URL, token: checkToken(token, 'BERTHAGE_TOKEN'), source: 'BERTHAGE_TOKEN' };
  if (saved) return saved;
  throw new Failure(
    `You are not signed in${url ? ` to ${url}` : ''}. Set BERTHAGE_TOKEN, run "berthage auth login", or start "berthage server".`,
    EXIT.signedOut,
  );
}

export function saveLogin(env: Environment, login: Omit<Login, 'source'>): void {
  mkdirSync(dirname(loginFile(env)), { recursive: true, mode: 0o700 });
  writeFileSync(loginFile(env), `${JSON.stringify(login)}\n`, { mode: 0o600 });
}

export function forgetLogin(env: Environment): void {
  rmSync(loginFile(env), { force: true });
}
