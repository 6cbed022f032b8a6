import { unescape } from 'node:querystring';
import type { Settings } from '../settings';

const HIDDEN = '[redacted]';
/** A shorter password is too likely to be an ordinary word of the message. In a URL it is hidden all the same. */
const MIN_SECRET_LENGTH = 8;

/** What stays of each is its first group. */
const SHAPES = [
  /(bth_[a-z]+_)\w+/g,
  /(whsec_)[\w+/=]+/g,
  /(\bBearer )[\w.~+/=-]{16,}/gi,
  /()\beyJ[\w-]+\.[\w-]+\.[\w-]*/g,
  /(:\/\/[^\s/:@]*:)[^\s/]*(?=@)/g,
  /([?&](?:(?:ssl)?password|code|token)=)[^\s&]+/gi,
];

export type Redact = (text: string) => string;

type Secrets = Pick<Settings, 'databaseUrl' | 'redisUrl' | 'adminToken' | 'metricsToken' | 'secretKeys' | 'oidc'>;

/** Nothing logs a secret on purpose. This is for the errors of libraries, which quote what they were given. */
export function redactorFor({ databaseUrl, redisUrl, adminToken, metricsToken, secretKeys, oidc }: Secrets): Redact {
  const passwords = [databaseUrl, redisUrl].flatMap((url) => /:\/\/[^:/]*:(.*)@/.exec(url ?? '')?.[1] ?? []);
  const decoded = passwords.map((password) => unescape(password));
  const secrets = [...passwords, ...decoded, adminToken, metricsToken, oidc?.clientSecret, ...secretKeys].filter(
    (secret): secret is string => secret !== undefined && secret.length >= MIN_SECRET_LENGTH,
  );
  return (text) =>
    SHAPES.reduce(
      (rest, shape) => rest.replace(shape, `$1${HIDDEN}`),
      secrets.reduce((rest, secret) => rest.replaceAll(secret, HIDDEN), text),
    );
}
