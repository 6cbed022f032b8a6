import { countOf, decodeTextFile, readSecretsFile, type SecretImport } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { client } from '../api/client';
import { useEnvironmentChoices, useProject } from '../project/context';
import { FormButton } from '../ui/dialog';
import { Check, Field, Select, TextArea, type Typed } from '../ui/form';
import { Notice } from '../ui/notice';

export function ImportSecrets(): ReactNode {
  const { projectId } = useProject();
  const environments = useEnvironmentChoices('The whole project');
  const send = async (typed: Typed): Promise<SecretImport> => {
    const { secrets, refusals } = readSecretsFile(await textIn(typed));
    if (refusals.length > 0) throw new Error(`Nothing was imported. ${refusals.join(' ')}`);
    const request = { projectId, query: { restart: typed.has('restart') }, body: { secrets } };
    const environment = typed.optional('environment');
    return environment === undefined
      ? client.call('importProjectSecrets', request)
      : client.call('importEnvironmentSecrets', { ...request, environment });
  };

  return (
    <FormButton
      label="Import .env"
      title="Import secrets"
      submit="Import"
      send={send}
      after={({ names, environment, changes }) => (
        <Notice tone="good">
          <p>
            Set {countOf(names.length, 'secret')} for {environment ?? 'the project'}: {names.join(', ')}.
          </p>
          {changes.length > 0 && (
            <p>Workers are being replaced in {changes.map((one) => one.environment).join(', ')}.</p>
          )}
        </Notice>
      )}
    >
      <Field label="Choose a .env file" name="file" type="file" required={false} />
      <TextArea
        label="Or paste its lines"
        name="lines"
        rows={6}
        placeholder="NAME=value"
        hint="Secrets of the same names are replaced, and the others stay."
      />
      <Select label="For" name="environment" choices={environments} />
      <Check name="restart" label="Replace running workers" defaultChecked />
    </FormButton>
  );
}

async function textIn(typed: Typed): Promise<string> {
  const file = typed.file('file');
  if (file === undefined) return typed.text('lines');
  if (typed.optional('lines') !== undefined) throw new Error('Choose a file or paste lines, but not both.');
  // A browser refuses to read a file that has changed since it was chosen, as it has once a refused line is mended.
  const bytes = await file.arrayBuffer().catch((cause: unknown) => {
    throw new Error(`${file.name} cannot be read. If you have edited it, choose it again.`, { cause });
  });
  const text = decodeTextFile(new Uint8Array(bytes));
  if (text === undefined) throw new Error(`${file.name} is not UTF-8 or UTF-16 text.`);
  return text;
}
