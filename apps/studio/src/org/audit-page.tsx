import type { Request } from '@berthage/client';
import { type AuditEntry, type AuditFilter, describeAuditedChange } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { DialogButton, Outcome } from '../ui/dialog';
import { SelectFilter, TextFilter, useFilter } from '../ui/filters';
import { Facts, Page } from '../ui/page';
import { Payload } from '../ui/payload';
import { PagedTable } from '../ui/table';
import { Badge, When, wordsFor } from '../ui/text';

type AuditList = 'listAuditEntries' | 'listProjectAuditEntries' | 'listAllAuditEntries';

const KINDS = [
  ['', 'All but submitted runs'],
  ['refused', 'Refusals'],
  ['all', 'Everything'],
] as const;

export function AuditPage<List extends AuditList>({ list, within }: { list: List; within: Request<List> }): ReactNode {
  const [kind] = useFilter('show');
  const action = useFilter('action')[0]?.replaceAll(' ', '_');
  const query: Partial<AuditFilter> = {
    action,
    actor: useFilter('actor')[0],
    target: useFilter('target')[0],
    outcome: kind === 'refused' ? kind : undefined,
    exceptAction: kind === 'all' || action !== undefined ? undefined : 'submit_run',
  };
  return (
    <Page title="Audit log">
      <div className="row filters">
        <SelectFilter name="show" label="Show" choices={KINDS} />
        <TextFilter name="actor" label="Email or token" />
        <TextFilter name="action" label="Action" />
        <TextFilter name="target" label="Target" />
      </div>
      <PagedTable<AuditList>
        label="Audit log"
        list={list}
        request={{ ...within, query } as Request<AuditList>}
        keyOf={({ id }) => id}
        empty="No entry matches."
        columns={[
          {
            title: 'Action',
            cell: (entry) => (
              <span className="step whole">
                <DialogButton label={wordsFor(entry.action)} title={wordsFor(entry.action)} look="quiet">
                  {(close) => <Details entry={entry} close={close} />}
                </DialogButton>{' '}
                {entry.outcome === 'refused' && <Badge of="refused" />}
              </span>
            ),
          },
          { title: 'By', kind: 'extra', cell: ({ actor }) => <span className="clipped short">{actor}</span> },
          { title: 'Target', kind: 'extra', cell: ({ target }) => <span className="clipped short">{target}</span> },
          {
            title: 'Change',
            kind: 'wide extra',
            cell: (entry) => <span className="muted clipped">{describeAuditedChange(entry)}</span>,
          },
          { title: 'When', cell: ({ createdAt }) => <When at={createdAt} /> },
        ]}
      />
    </Page>
  );
}

function Details({ entry, close }: { entry: AuditEntry; close: () => void }): ReactNode {
  const { actor, credentialId, address, target, createdAt, before, after } = entry;
  return (
    <Outcome close={close}>
      <Facts
        of={{
          By: actor,
          Credential: credentialId,
          From: address,
          Target: target,
          When: new Date(createdAt).toLocaleString(),
        }}
      />
      <Payload label="Change" json={JSON.stringify({ before, after })} />
    </Outcome>
  );
}
