import type { MemoryReport } from '@berthage/contracts';
import type { Mask } from '@berthage/projects';

const CUT = '…';
const MAX_COMMAND_LENGTH = 300;
const SENSITIVE = String.raw`[\w.-]{0,40}(?:pass|pwd|secret|token|key|auth|credential|cookie|session|signature)[\w.-]{0,40}`;
const VALUE = String.raw`(?:"[^"]*"?|'[^']*'?|\S+)`;

/** A command line can hold credentials that Berthage was never told of. Each pattern keeps its first group and hides the rest. */
const CREDENTIALS = [
  // The user and password of a URL, also where the text was cut before the "@", and its query.
  /(:\/\/)(?:\S+(?=@)|[^\s/]*(?=…$))/g,
  /(:\/\/[^\s?]{0,300}\?)\S+/g,
  /(\b(?:Bearer|Basic) +)\S+/gi,
  // A header's value can have spaces, and the quotes around it are gone, so it is taken to run up to the next option.
  /(\b(?:authorization|cookie): *).*?(?= -| \w+:\/\/|$)/gis,
  // --password=x, API_KEY=x, "token": "x" and --password x.
  new RegExp(String.raw`((?<![\w.-])${SENSITIVE}["']? ?[=:] ?)${VALUE}`, 'gi'),
  new RegExp(String.raw`((?<!\S)-${SENSITIVE} +)(?!--)${VALUE}`, 'gi'),
  // curl -u user:x, mysql -px, sshpass -p x and redis-cli -a x.
  /((?<!\S)(?:-[uU]|--user|--proxy-user)[ =]?[^\s:]{0,100}:)\S+/g,
  /(\b(?:mysql\w*|mariadb[\w-]*|mongo\w*|sshpass|login|redis-cli|7z|zip|unzip)\b.{0,300}? -[paP] ?)\S+/gs,
  // A long run of letters and digits is more likely a key than a name.
  /()(?<![\w+-])(?=[\w+-]*\d)(?=[\w+-]*[a-z])[\w+-]{32,}/gi,
];

/** Makes every text of a report safe to store and to show. */
export function maskReport(report: MemoryReport, mask: Mask): MemoryReport {
  const clean = (text: string, limit: number): string =>
    maskToTheEnd(text, limit, mask).toWellFormed().replaceAll('\0', '␀');
  const cleanSites = (sites: MemoryReport['sites']): MemoryReport['sites'] =>
    sites.map((site) => ({ ...site, function: clean(site.function, 200), file: clean(site.file, 500) }));
  const { runs, sites, leakSites, processes, refusal } = report;
  return {
    ...report,
    runs: runs.map((run) => ({ ...run, step: run.step && { ...run.step, name: clean(run.step.name, 200) } })),
    sites: cleanSites(sites),
    leakSites: cleanSites(leakSites),
    processes: processes.map((process) => ({
      ...process,
      command: shortened(hideCredentials(clean(process.command.replaceAll('\0', ' '), 4096))),
    })),
    refusal: refusal && { ...refusal, message: hideCredentials(clean(refusal.message, 500)) },
  };
}

/** An SDK may have cut any text within a secret. If it surely has, the last few letters go too: the mask cannot know so few. */
function maskToTheEnd(text: string, limit: number, mask: Mask): string {
  const masked = mask(text.endsWith(CUT) ? text : text + CUT);
  const wasCut = text.length >= limit || text.endsWith(CUT);
  return masked.replace(wasCut ? /[^*]{0,5}…$/u : /…$/, wasCut ? CUT : '');
}

function hideCredentials(text: string): string {
  return CREDENTIALS.reduce((rest, pattern) => rest.replace(pattern, '$1***'), text);
}

function shortened(command: string): string {
  return command.length > MAX_COMMAND_LENGTH ? command.slice(0, MAX_COMMAND_LENGTH).toWellFormed() + CUT : command;
}
