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
  const query: Partial<AuditFilter> = {
    search: useFilter('search')[0],
    outcome: kind === 'refused' ? kind : undefined,
    exceptAction: kind === 'all' ? undefined : 'submit_run',
  };
  return (
    <Page title="Audit log">
      <div className="row filters">
        <SelectFilter name="show" label="Show" choices={KINDS} />
        <TextFilter name="search" label="Search the log" hint="Person, action or name" />
      </div>
      <PagedTable<AuditList>
        label="Audit log"
        list={list}
        request={{ ...within, query } as Request<AuditList>}
        isPagedInAddress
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
          { title: 'By', kind: 'below', cell: ({ actor }) => <span className="clipped short">{actor}</span> },
          list !== 'listProjectAuditEntries' && {
            title: 'In',
            kind: 'below',
            cell: ({ org, project }) => (
              <span className="clipped short">
                {[list === 'listAllAuditEntries' && org, project].filter(Boolean).join('/')}
              </span>
            ),
          },
          {
            title: 'Target',
            kind: 'below',
            cell: ({ target, targetName }) => <span className="clipped short">{targetName ?? target}</span>,
          },
          {
            title: 'Change',
            kind: 'wide below',
            cell: (entry) => <span className="muted clipped">{describeAuditedChange(entry)}</span>,
          },
          { title: 'When', cell: ({ createdAt }) => <When at={createdAt} /> },
        ]}
      />
    </Page>
  );
}

function Details({ entry, close }: { entry: AuditEntry; close: () => void }): ReactNode {
  const { actor, credentialId, credentialName, address, org, project, target, targetName, createdAt, before, after } =
    entry;
  return (
    <Outcome close={close}>
      <Facts
        of={{
          By: actor,
          With: credentialId && <Named id={credentialId} name={credentialName} />,
          From: address,
          Organization: org,
          Project: project,
          Target: <Named id={target} name={targetName} />,
          When: new Date(createdAt).toLocaleString(),
        }}
      />
      <Payload label="Change" json={JSON.stringify({ before, after })} />
    </Outcome>
  );
}

function Named({ id, name }: { id: string; name: string | null }): ReactNode {
  return (
    <>
      {name ?? id}
      {name !== null && <small>{id}</small>}
    </>
  );
}
