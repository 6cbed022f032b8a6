import type { Me } from '@berthage/contracts';
import { createContext, use } from 'react';

export type Person = Me & { user: NonNullable<Me['user']> };

export const Session = createContext<Person | undefined>(undefined);

export function useMe(): Person {
  return use(Session) as Person;
}
