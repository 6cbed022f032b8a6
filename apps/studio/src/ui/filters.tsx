import type { ReactNode } from 'react';
import { useSearchParams } from 'wouter';
import { type Choice, Options } from './form';

/** Filters live in the address, so that a view can be shared and comes back with the Back button. */
export function useFilter(name: string): [string | undefined, (value: string) => void] {
  const [params, setParams] = useSearchParams();
  const set = (value: string): void => {
    const next = new URLSearchParams(params);
    if (value === '') next.delete(name);
    else next.set(name, value);
    setParams(next, { replace: true });
  };
  return [params.get(name) ?? undefined, set];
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
  return (
    <select aria-label={label} value={value ?? otherwise} onChange={(event) => set(event.target.value)}>
      <Options of={choices} />
    </select>
  );
}

/** It matches whole values, so it applies on Enter or on leaving, not at each key. */
export function TextFilter({ name, label }: { name: string; label: string }): ReactNode {
  const [value, set] = useFilter(name);
  return (
    <input
      type="search"
      aria-label={label}
      placeholder={label}
      defaultValue={value}
      onChange={({ target }) => target.value === '' && set('')}
      onBlur={({ target }) => set(target.value.trim())}
      onKeyDown={({ key, currentTarget }) => key === 'Enter' && set(currentTarget.value.trim())}
    />
  );
}
