import { parse } from 'dotenv';
import type { NewSecrets } from './secrets';

export interface EnvFile {
  variables: { name: string; value: string; line: number }[];
  problems: EnvProblem[];
}

export interface EnvProblem {
  line: number;
  /** It gives the line's number and quotes nothing, since even what looks like a name can be a piece of a key. */
  message: string;
  /** False if the line was read, but perhaps not as its author meant. */
  isUnreadable: boolean;
}

interface Entry {
  line: number;
  text: string;
}

/** Reads the text of a .env file as dotenv does, and finds what dotenv would drop without a word. */
export function readEnvFile(source: string): EnvFile {
  const variables = new Map<string, EnvFile['variables'][number]>();
  const problems: EnvProblem[] = [];
  for (const { line, text } of entriesOf(source)) {
    if (/^\s*(#|$)/.test(text)) continue;
    const [, written] = /^[^=:]+=(.*)$/s.exec(text) ?? [];
    const [[name, value] = []] = Object.entries(parse(text));
    // A line that ends in its only two equals signs is the padded end of some base64.
    if (written === undefined || written.trim() === '=' || name === undefined || value === undefined) {
      const message = `Line ${line} is not NAME=value. Start a comment with #, and put a value of several lines in quotes.`;
      problems.push({ line, message, isUnreadable: true });
      continue;
    }
    const doubt = doubtAbout(written, value);
    if (doubt !== undefined) problems.push({ line, message: `Line ${line} ${doubt}`, isUnreadable: false });
    const earlier = variables.get(name);
    if (earlier !== undefined && earlier.value !== value) {
      const message = `Line ${earlier.line} is overridden by line ${line}, which has the same name. Remove one of them.`;
      problems.push({ line: earlier.line, message, isUnreadable: false });
    }
    variables.set(name, { name, value, line });
  }
  return { variables: [...variables.values()], problems };
}

/** Nobody can read a secret back to check it, so a line that is merely doubtful is a reason to refuse an import. */
export function readSecretsFile(source: string): { secrets: NewSecrets; refusals: string[] } {
  const { variables, problems } = readEnvFile(source);
  const empty = variables.filter(({ value, line }) => value === '' && !problems.some((one) => one.line === line));
  const refusals = [
    ...problems.map(({ message }) => message),
    ...empty.map(({ line }) => `Line ${line} has no value, and a secret cannot be empty. Fill it in, or remove it.`),
    ...(variables.length === 0 ? ['There is no NAME=value line.'] : []),
  ];
  return { secrets: variables.map(({ name, value }) => ({ name, value })), refusals };
}

/**
 * Splits the text into lines, but keeps a quoted value of several lines together. dotenv reports no positions, so it is
 * given the text with a numbered variable before each line. Those that it does not return were inside a value.
 */
function entriesOf(source: string): Entry[] {
  const lines = source.split(/\r\n?|\n/);
  // The comment keeps a line that ends in a colon from taking the next marker as its value.
  const markers = parse(lines.map((text, at) => `#\nberthage.line.${at}=1\n${text}`).join('\n'));
  const starts = [...lines.keys()].filter((at) => `berthage.line.${at}` in markers);
  return starts.map((start, at) => ({ line: start + 1, text: lines.slice(start, starts[at + 1]).join('\n') }));
}

/** `written` is all that follows the equals sign, and `value` is what dotenv made of it. */
function doubtAbout(written: string, value: string): string | undefined {
  const [, quote] = /^\s*(["'`])/.exec(written) ?? [];
  if (quote === undefined) {
    return /^[^#]*(?<!\s)#/.test(written)
      ? 'has a # that cuts its value short. Put the value in quotes, or a space before a comment.'
      : undefined;
  }
  if (value.startsWith(quote)) return 'has a quote that is not closed, or text after the closing quote.';
  return value.includes(`\\${quote}`)
    ? 'has a backslash before a quote, which would stay in the value. Remove it, and put another kind of quotes around the value.'
    : undefined;
}
