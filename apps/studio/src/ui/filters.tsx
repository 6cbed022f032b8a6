import { type ReactNode, useEffect, useRef } from 'react';
import { changeAddress, CURSOR, useAddressParameter } from './address';
import { type Choice, Options } from './form';

/** Filters live in the address, so that a view can be shared and comes back with the Back button. */
export function useFilter(name: string): [string | undefined, (value: string) => void] {
  const current = useAddressParameter(name);
  const set = (value: string): void => {
    // Other filters start again at the first page.
    if (value !== (current ?? '')) changeAddress({ [name]: value, [CURSOR]: '' });
  };
  return [current, set];
}

export function SelectFilter({
  name,
  label,
  choices,
  otherwise = '',
}: {
  name: string;
  label: string;
  choices: readonly Choice[];
  /** What is chosen while the address names nothing. */
  otherwise?: string;
}): ReactNode {
  const [value, set] = useFilter(name);
  const chosen = value ?? otherwise;
  // Without an entry for what the address names, the menu would show its first while the list obeys the address.
  const isOffered = choices.some((choice) => (typeof choice === 'string' ? choice : choice[0]) === chosen);
  return (
    <select aria-label={label} value={chosen} onChange={(event) => set(event.target.value)}>
      <Options of={isOffered ? choices : [...choices, chosen]} />
    </select>
  );
}

/** It applies on Enter or on leaving, since each change is a step for the Back button. */
export function TextFilter({ name, label, hint = label }: { name: string; label: string; hint?: string }): ReactNode {
  const [value, set] = useFilter(name);
  const input = useRef<HTMLInputElement>(null);
  // A link or the Back button changes the filter too.
  useEffect(() => {
    if (input.current) input.current.value = value ?? '';
  }, [value]);
  // Leaving the field must not trim a value that came from a link.
  const apply = (typed: string): void => set(typed === value ? value : typed.trim());
  return (
    <input
      ref={input}
      type="search"
      aria-label={label}
      placeholder={hint}
      onChange={({ target }) => target.value === '' && set('')}
      onBlur={({ target }) => apply(target.value)}
      onKeyDown={({ key, currentTarget }) => key === 'Enter' && apply(currentTarget.value)}
    />
  );
}
