import shellQuote from 'shell-quote';
import { USE_LOCAL_PROGRAMS } from './shell';

// A manifest's `command` and `install` are read here only to refuse what cannot work. So whatever is not plain to see is
// answered with undefined, and left for the shell to try.

/** One program that a script runs, with its arguments. */
export interface ShellCall {
  words: string[];
  /** Where it runs, relative to where the script began. It is empty, or ends with a slash. */
  folder: string;
  /** Whether the script fails if this call does. */
  isRequired: boolean;
}

/** What a command needs in order to start. Files are relative to where the command begins. */
export interface Start extends Pick<ShellCall, 'words' | 'folder'> {
  /** The program, if it is looked for on the PATH. */
  program: string | undefined;
  /** The source file that an interpreter is told to run. */
  script: string | undefined;
  /** The script, a program that is named by its path, and the files that Node is told to load first. */
  files: string[];
}

const ASSIGNMENT = /^[A-Za-z_]\w*=/;
const SHELL_SYNTAX = /^(if|for|while|until|case|eval|trap|alias|\.|source|[!{[])$/;
const SOURCE_FILE = /\.([cm]?[jt]sx?|py|sh)$/;
const NODE_PRELOAD = /^(-r|--require|--import|--loader|--experimental-loader|--env-file)$/;
/** With one of these, the interpreter runs no file. */
const NO_FILE_FLAG = /^(-[a-zA-Z]*[cemp]|--(eval|print|run|test)(=.*)?|-)$/;

const isLiteral = (word: string): boolean => !/[$`~*?]/.test(word);
const isOwnPath = (word: string): boolean => isLiteral(word) && !word.startsWith('/');

/** The calls of a script that only runs programs one after another. */
export function callsOf(script: string): ShellCall[] | undefined {
  const groups = splitIntoCalls(script.replace(USE_LOCAL_PROGRAMS, 'export'));
  if (groups === undefined) return undefined;
  const calls: ShellCall[] = [];
  let folder = '';
  for (const [index, { words: all }] of groups.entries()) {
    if (all.some((word) => word.startsWith('PATH='))) return undefined;
    const first = all.findIndex((word) => !ASSIGNMENT.test(word) && word !== 'exec');
    const words = first === -1 ? [] : all.slice(first);
    const [program, argument = ''] = words;
    if (program === undefined || program === 'export' || program === 'set') continue;
    if (SHELL_SYNTAX.test(program) || !isLiteral(program)) return undefined;
    if (program !== 'cd') {
      calls.push({ words, folder, isRequired: groups.slice(index + 1).every(({ after }) => after === '&&') });
    } else if (words.length === 2 && isOwnPath(argument) && !argument.startsWith('-')) {
      folder += `${argument.replace(/\/+$/, '')}/`;
    } else return undefined;
  }
  return calls;
}

function splitIntoCalls(script: string): { words: string[]; after: string }[] | undefined {
  // The parser takes a line break for a space, and a comment to last until the end of the script.
  const oneLine = script
    .replace(/^\s*#.*$/gm, '')
    .trim()
    .replace(/\\\n/g, '')
    .replace(/&&\s*\n/g, '&& ')
    .replace(/\n+/g, ' ; ');
  let tokens;
  try {
    tokens = shellQuote.parse(oneLine, (name) => `$${name}`);
  } catch {
    return undefined;
  }
  const groups = [{ words: [] as string[], after: '&&' }];
  for (const token of tokens) {
    if (typeof token === 'string') groups.at(-1)?.words.push(token);
    else if ('pattern' in token) groups.at(-1)?.words.push(token.pattern);
    else if ('op' in token && (token.op === '&&' || token.op === ';')) groups.push({ words: [], after: token.op });
    else return undefined;
  }
  return groups.filter(({ words }) => words.length > 0);
}

/** Only a command's first call is looked at, since that may make what a later one needs. */
export function startOf(command: string): Start | undefined {
  const [call] = callsOf(command) ?? [];
  if (!call?.isRequired) return undefined;
  const { words, folder } = call;
  const [program = ''] = words;
  const { script, preloads } = sourcesOf(words);
  const files = [...(program.includes('/') ? [program] : []), ...preloads, ...(script === undefined ? [] : [script])];
  return {
    words,
    folder,
    program: program.includes('/') ? undefined : program,
    script: script !== undefined && isOwnPath(script) ? folder + script : undefined,
    files: files.filter(isOwnPath).map((file) => folder + file),
  };
}

function sourcesOf([path = '', ...args]: readonly string[]): { script?: string; preloads: string[] } {
  const program = path.slice(path.lastIndexOf('/') + 1);
  const preloads: string[] = [];
  if (program === 'npx') return sourcesOf(args);
  if (/^(uv|poetry|pipenv)$/.test(program) && args[0] === 'run') {
    const inner = args.slice(1).filter((word) => !/^--(frozen|locked|no-sync|no-dev|offline)$/.test(word));
    return /^[^-].*\.py$/.test(inner[0] ?? '') ? { script: inner[0], preloads } : sourcesOf(inner);
  }
  if (!/^(node|tsx|ts-node|python[\d.]*|sh|bash)$/.test(program)) return { preloads };

  // A TypeScript loader runs worker.ts when it is asked for worker.js.
  let compiles = program.startsWith('ts');
  const words = args.flatMap((word) => /^(--(?:require|import|env-file))=(.*)$/.exec(word)?.slice(1) ?? word);
  for (const [index, word] of words.entries()) {
    const previous = words[index - 1] ?? '';
    if (NO_FILE_FLAG.test(word)) break;
    if (word.startsWith('-')) continue;
    if (NODE_PRELOAD.test(previous)) {
      const isFile = previous === '--env-file' || word.startsWith('.');
      if (isFile && !compiles) preloads.push(word);
      compiles ||= !isFile && /ts|swc|babel|esbuild/.test(word);
      continue;
    }
    // Any other word after a flag may be that flag's value.
    const isScript = SOURCE_FILE.test(word) || (!compiles && !/^-[^=]*$/.test(previous));
    return { script: isScript && !(compiles && /js$/.test(word)) ? word : undefined, preloads };
  }
  return { preloads };
}
