const MAX_FRAMES = 40;
const SDK_FOLDER = new URL('.', import.meta.url).href;

/** Lines and columns count from 0, in the code that V8 runs. */
export interface Position {
  line: number;
  column: number;
}

export interface Frame {
  name: string;
  url: string;
  at: Position;
  functionStart: Position;
}

/** Innermost first, without the frames of Node and of the SDK. */
export type Stack = readonly Frame[];

/** Bytes that are still held, and where they were allocated. */
export interface Allocation {
  stack: Stack;
  bytes: number;
}

export function isAgentsCode(url: string): boolean {
  const isFile = url.startsWith('file:') || url.startsWith('/') || url.startsWith(':\\', 1);
  return isFile && !url.startsWith(SDK_FOLDER);
}

/** The callers of the running code, with the async functions that await it. */
export function captureStack(): Stack {
  const formatting = Object.getOwnPropertyDescriptor(Error, 'prepareStackTrace');
  const { stackTraceLimit } = Error;
  const holder: { stack?: unknown } = {};
  // `Reflect` does not throw where a program has frozen these.
  Reflect.defineProperty(Error, 'prepareStackTrace', {
    value: (_: Error, callSites: NodeJS.CallSite[]) => callSites,
    configurable: true,
  });
  let callSites: unknown;
  try {
    Reflect.set(Error, 'stackTraceLimit', MAX_FRAMES);
    Error.captureStackTrace(holder);
    callSites = holder.stack;
  } finally {
    Reflect.set(Error, 'stackTraceLimit', stackTraceLimit);
    if (formatting) Reflect.defineProperty(Error, 'prepareStackTrace', formatting);
    else Reflect.deleteProperty(Error, 'prepareStackTrace');
  }

  // V8 gives text instead if it was interrupted while it formatted another stack.
  if (!Array.isArray(callSites)) return [];
  const position = (line: number | null, column: number | null): Position => ({
    line: (line ?? 1) - 1,
    column: (column ?? 1) - 1,
  });
  return (callSites as NodeJS.CallSite[])
    .filter((site) => isAgentsCode(site.getFileName() ?? ''))
    .map((site) => ({
      name: site.getFunctionName() ?? '',
      url: site.getFileName() ?? '',
      at: position(site.getLineNumber(), site.getColumnNumber()),
      functionStart: position(site.getEnclosingLineNumber(), site.getEnclosingColumnNumber()),
    }));
}
