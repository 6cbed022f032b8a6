import type { ReactNode } from 'react';
import { Link } from 'wouter';

/** Each tag leads to the list of the runs that have it. */
export function TagLinks({ tags }: { tags: readonly string[] }): ReactNode {
  return (
    <span className="row">
      {tags.map((tag) => (
        <Link key={tag} href={`/runs?${new URLSearchParams({ tag }).toString()}`} className="clipped tag" title={tag}>
          {tag}
        </Link>
      ))}
    </span>
  );
}
