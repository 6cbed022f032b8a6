import { type Check, failed } from '@berthage/contracts';
import { type Log, StartupError } from '@berthage/platform';

/** `berthage doctor` shows every finding. A server that starts makes some of the same checks, and acts on them. */
export type Finding = Check & { stopsBoot?: true };

/** A failure with which a server does not start. With any other, it starts and logs a warning. */
export function fatal(name: string, detail: string, fix: string): Finding {
  return { ...failed(name, detail, fix), stopsBoot: true };
}

const sentences = ({ detail, fix }: Check): string => `${detail.replace(/[^.?]$/, '$&.')} ${fix ?? ''}`;

/** Throws one error with all the fatal findings, or else logs those that are not `ok`. */
export function actOn(findings: readonly Finding[], log: Pick<Log, 'warn'>): void {
  const reasons = findings.filter(({ stopsBoot }) => stopsBoot);
  if (reasons.length > 0) throw new StartupError(reasons.map(sentences).join('\n'));
  for (const finding of findings) if (finding.status !== 'ok') log.warn(sentences(finding));
}
