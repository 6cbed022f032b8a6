import { type ReactNode, useId } from 'react';

interface PageProps {
  title: string;
  /** Beside the title, such as a status. */
  beside?: ReactNode;
  lead?: ReactNode;
  actions?: ReactNode;
  children: ReactNode;
}

export function Page({ title, beside, lead, actions, children }: PageProps): ReactNode {
  return (
    <>
      <title>{`${title} · Berthage`}</title>
      <header className="page-head">
        <div>
          <div className="row">
            <h1>{title}</h1>
            {beside}
          </div>
          {lead && <p className="muted">{lead}</p>}
        </div>
        {actions && <div className="row">{actions}</div>}
      </header>
      {children}
    </>
  );
}

export function Section({ title, lead, actions, children }: Omit<PageProps, 'beside'>): ReactNode {
  const id = useId();
  return (
    <section aria-labelledby={id}>
      <div className="section-head">
        <div>
          <h2 id={id}>{title}</h2>
          {lead && <p className="muted">{lead}</p>}
        </div>
        {actions && <div className="row">{actions}</div>}
      </div>
      {children}
    </section>
  );
}

/** Labelled values. One with no value is left out. */
export function Facts({ of }: { of: Record<string, ReactNode> }): ReactNode {
  return (
    <dl className="facts">
      {Object.entries(of).map(
        ([label, value]) =>
          value !== null &&
          value !== undefined &&
          value !== false && (
            <div key={label}>
              <dt>{label}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}
