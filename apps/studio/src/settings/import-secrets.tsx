import {
  countOf,
  decodeTextFile,
  newestSecret,
  readSecretsFile,
  type Secret,
  type SecretImport,
} from '@berthage/contracts';
import { type ReactNode, useEffect, useState } from 'react';
import { client } from '../api/client';
import { useReading } from '../api/hooks';
import type { Intent } from '../api/intent';
import { expecting } from '../api/preconditions';
import { useEnvironmentChoices, useProject } from '../project/context';
import { DialogButton, FormInDialog } from '../ui/dialog';
import { Field, Select, TextArea, type Typed, useTyped } from '../ui/form';
import { Loaded } from '../ui/loaded';
import { Notice } from '../ui/notice';
import { RestartField, secretRollouts } from './secret-parts';

export function ImportSecrets(): ReactNode {
  return (
    <DialogButton label="Import .env" title="Import secrets">
      {(close) => <ImportForm close={close} />}
    </DialogButton>
  );
}

function ImportForm({ close }: { close: () => void }): ReactNode {
  const { projectId } = useProject();
  const query = useReading(
    ['secrets to import over', projectId],
    () => client.all('listProjectSecrets', { projectId }),
    { isSnapshot: true },
  );
  const send = async (existing: Secret[], typed: Typed, api: Intent): Promise<SecretImport> => {
    const { secrets, refusals } = readSecretsFile(await textIn(typed));
    if (refusals.length > 0) throw new Error(`Nothing was imported. ${refusals.join(' ')}`);
    const environment = typed.optional('environment');
    const newest = newestSecret(
      storedAt(existing, environment),
      secrets.map(({ name }) => name),
    );
    const query = { restart: typed.has('restart'), ...expecting(newest ? { updatedAt: newest.updatedAt } : null) };
    const request = { projectId, query, body: { secrets } };
    return environment === undefined
      ? api.call('importProjectSecrets', request)
      : api.call('importEnvironmentSecrets', { ...request, environment });
  };
  return (
    <Loaded query={query}>
      {(existing) => (
        <FormInDialog
          submit="Import"
          close={close}
          send={(typed, api) => send(existing, typed, api)}
          after={(imported) => (
            <>
              <Notice tone="good">
                Set {countOf(imported.names.length, 'secret')} for {imported.environment ?? 'the project'}:{' '}
                {imported.names.join(', ')}.
              </Notice>
              {secretRollouts(imported)}
            </>
          )}
        >
          <Fields existing={existing} />
        </FormInDialog>
      )}
    </Loaded>
  );
}

function Fields({ existing }: { existing: Secret[] }): ReactNode {
  const typed = useTyped();
  const environment = typed?.optional('environment');
  const names = useNamesIn(typed);
  const replaced = storedAt(existing, environment).filter(({ name }) => names.includes(name));
  return (
    <>
      <Field label="Choose a .env file" name="file" type="file" required={false} />
      <TextArea
        label="Or paste its lines"
        name="lines"
        rows={6}
        placeholder="NAME=value"
        hint="Secrets of the same names are replaced, and the others stay."
      />
      <Select label="For" name="environment" choices={useEnvironmentChoices('The whole project')} />
      {replaced.length > 0 && (
        <Notice tone="warn">
          This replaces {replaced.map(({ name }) => name).join(', ')}. An old value cannot be brought back.
        </Notice>
      )}
      <RestartField names={names} environment={environment ?? null} />
    </>
  );
}

function storedAt(secrets: Secret[], environment: string | undefined): Secret[] {
  return secrets.filter((secret) => secret.environment === (environment ?? null));
}

/** What cannot be read has no names. Sending it says why. */
function useNamesIn(typed: Typed | undefined): string[] {
  const [names, setNames] = useState<string[]>([]);
  useEffect(() => {
    if (typed === undefined) return;
    let isLatest = true;
    void textIn(typed)
      .catch(() => '')
      .then((text) => isLatest && setNames(readSecretsFile(text).secrets.map(({ name }) => name)));
    return () => void (isLatest = false);
  }, [typed]);
  return names;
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
