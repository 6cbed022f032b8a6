/** One finding of `berthage doctor`. */
export type Check = { name: string; detail: string } & (
  { status: 'ok'; fix: null } | { status: 'warning' | 'failed'; fix: string }
);

export const ok = (name: string, detail: string): Check => ({ name, status: 'ok', detail, fix: null });
export const warning = (name: string, detail: string, fix: string): Check => ({ name, status: 'warning', detail, fix });
export const failed = (name: string, detail: string, fix: string): Check => ({ name, status: 'failed', detail, fix });
