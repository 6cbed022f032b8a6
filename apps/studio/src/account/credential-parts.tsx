import type { PersonalKey } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Select, type Typed } from '../ui/form';
import type { Column } from '../ui/table';
import { When } from '../ui/text';

const LIFETIMES = [
  ['30', 'In 30 days'],
  ['90', 'In 90 days'],
  ['365', 'In a year'],
  ['', 'Never'],
] as const;

export function ExpiryField(): ReactNode {
  return <Select label="Expires" name="expiresAt" choices={LIFETIMES} defaultValue="90" />;
}

export function expiryOf(typed: Typed): string | undefined {
  return typed.optional('expiresAt') && new Date(Date.now() + typed.number('expiresAt') * 86_400_000).toISOString();
}

/** What keys and tokens both show. */
export const HELD_COLUMNS: Column<Omit<PersonalKey, 'role' | 'org'>>[] = [
  { title: 'Name', cell: ({ name }) => <span className="clipped short">{name}</span> },
  { title: 'Starts with', kind: 'extra', cell: ({ hint }) => <code>{hint}</code> },
  { title: 'Expires', kind: 'extra', cell: ({ expiresAt }) => <When at={expiresAt} otherwise="never" /> },
  { title: 'Last used', kind: 'extra', cell: ({ lastUsedAt }) => <When at={lastUsedAt} otherwise="never" /> },
];
