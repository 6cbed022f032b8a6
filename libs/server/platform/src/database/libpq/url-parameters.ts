import { unescape } from 'node:querystring';

/** libpq's connection parameters, by their keywords. */
export type Parameters = Partial<Record<string, string>>;

/** The variable that stands in for each parameter that a URL leaves out. */
const VARIABLES = {
  host: 'PGHOST',
  hostaddr: 'PGHOSTADDR',
  port: 'PGPORT',
  dbname: 'PGDATABASE',
  user: 'PGUSER',
  password: 'PGPASSWORD',
  passfile: 'PGPASSFILE',
  options: 'PGOPTIONS',
  application_name: 'PGAPPNAME',
  connect_timeout: 'PGCONNECT_TIMEOUT',
  target_session_attrs: 'PGTARGETSESSIONATTRS',
  channel_binding: 'PGCHANNELBINDING',
  sslmode: 'PGSSLMODE',
  sslnegotiation: 'PGSSLNEGOTIATION',
  sslrootcert: 'PGSSLROOTCERT',
  sslcrl: 'PGSSLCRL',
  sslcert: 'PGSSLCERT',
  sslkey: 'PGSSLKEY',
  ssl_min_protocol_version: 'PGSSLMINPROTOCOLVERSION',
  ssl_max_protocol_version: 'PGSSLMAXPROTOCOLVERSION',
};

/** Those that have no variable, with the two that only `pg` knows and that Berthage 0.1.0 therefore took. */
const OTHER_KEYWORDS = ['fallback_application_name', 'sslpassword', 'keepalives_idle', 'ssl', 'uselibpqcompat'];

export const KEYWORDS = [...Object.keys(VARIABLES), ...OTHER_KEYWORDS];

// libpq ends the password at its first @, and `pg` at its last. The first leaves no valid host, so the last is taken.
const URL_PARTS =
  /^postgres(?:ql)?:\/\/(?:(?<login>[^/@]*(?:@[^/?@]*)*)@)?(?<hosts>[^/?]*)(?:\/(?<dbname>[^?]*))?(?:\?(?<query>.*))?$/s;
const HOST_AND_PORT = /^(?:\[(?<inBrackets>[^\]]*)\]|(?<host>[^:]*))(?::(?<port>.*))?$/s;

/**
 * Reads a URL as libpq does. Neither `URL` nor `pg`'s parser can: it may list several hosts, its password may hold a
 * `?` or a `#`, and a `+` in its query is not a space.
 */
export function parametersOfUrl(url: string): Parameters {
  const { login = '', hosts = '', dbname = '', query = '' } = URL_PARTS.exec(url)?.groups ?? {};
  const [user = '', password = ''] = splitOnce(login, ':');
  const places = hosts.split(',').map((place) => HOST_AND_PORT.exec(place)?.groups ?? {});
  const host = places.map((place) => place.inBrackets ?? place.host ?? '').join();
  const port = places.map((place) => place.port ?? '').join();
  const pairs = [
    ...Object.entries({ user, password, host, port, dbname }),
    ...query.split('&').map((pair) => splitOnce(pair, '=')),
  ];
  return Object.fromEntries(
    pairs.flatMap(([name = '', value = '']) =>
      value === '' ? [] : [[unescape(name), unescape(name === 'options' ? restoreSpaces(value) : value)]],
    ),
  );
}

export function parametersOfEnvironment(env: NodeJS.ProcessEnv): Parameters {
  return Object.fromEntries(Object.entries(VARIABLES).flatMap(([name, key]) => (env[key] ? [[name, env[key]]] : [])));
}

function splitOnce(text: string, separator: string): string[] {
  const at = text.indexOf(separator);
  return at < 0 ? [text] : [text.slice(0, at), text.slice(at + 1)];
}

/** `options=-c+jit%3Doff` worked in 0.1.0, and cannot mean anything else. */
function restoreSpaces(options: string): string {
  return options.startsWith('-c+') ? options.replaceAll('+', ' ') : options;
}
