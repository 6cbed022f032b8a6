import { type NewSecrets, readSecretsFile } from '@berthage/contracts';
import { UsageFailure } from './failure';
import { indent } from './terminal/text';

/** The secrets in the text of a .env file. One line that cannot be imported refuses the whole `source`. */
export function secretsIn(text: string, source: string): NewSecrets {
  const { secrets, refusals } = readSecretsFile(text);
  if (refusals.length > 0)
    throw new UsageFailure(`Nothing was imported from ${source}:\n${indent(refusals.join('\n'))}`);
  return secrets;
}
