export const TEMPLATE_NAMES = ['javascript', 'typescript', 'python'] as const;
export type TemplateName = (typeof TEMPLATE_NAMES)[number];

/** Says whether the user's folder already has a file. */
export type Has = (file: string) => boolean;

export interface Template {
  /** The files to write, by path. Those that the folder already has are skipped. */
  files: Record<string, string | Buffer>;
  command: string;
  install?: string;
  /** The commands to try before a deploy. They need no server. */
  steps: string[];
  note?: string;
}
