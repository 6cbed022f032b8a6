import type { ReactNode } from 'react';

export function Logo(): ReactNode {
  return <span className="logo" aria-hidden />;
}
