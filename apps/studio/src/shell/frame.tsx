import { type ReactNode, useEffect, useRef, useState } from 'react';
import { Link, useLocation } from 'wouter';
import { client } from '../api/client';
import { useAction } from '../api/hooks';
import { Options } from '../ui/form';
import { Empty } from '../ui/loaded';
import { ErrorNotice } from '../ui/notice';
import { Page } from '../ui/page';
import { Logo } from './logo';
import { useMe } from './session';
import { Switcher } from './switcher';
import { applyTheme, storedTheme } from './theme';

/** A page's address within its area and its name, or a heading for those that follow. */
export type NavEntry = readonly [href: string, label: string] | string | false;

const THEMES = [
  ['system', 'System'],
  ['light', 'Light'],
  ['dark', 'Dark'],
] as const;

interface Props {
  org?: string;
  project?: string;
  links: readonly NavEntry[];
  children: ReactNode;
}

export function Frame({ org, project, links, children }: Props): ReactNode {
  const { user } = useMe();
  const [path] = useLocation();
  const [menuOpenOn, setMenuOpenOn] = useState<string>();
  const isMenuOpen = menuOpenOn === path;
  const main = useRef<HTMLElement>(null);
  const signOut = useAction(() => client.call('signOut', {}).then(() => location.assign('/sign-in')));
  // As loading a page would: back to the top, where a keyboard or a screen reader goes on from.
  useEffect(() => {
    scrollTo(0, 0);
    main.current?.focus({ preventScroll: true });
  }, [path]);

  return (
    <div className="frame">
      <header className="side">
        <div className="brand">
          <Link href="~/">
            <Logo /> Berthage
          </Link>
          <button type="button" aria-expanded={isMenuOpen} onClick={() => setMenuOpenOn(isMenuOpen ? undefined : path)}>
            Menu
          </button>
        </div>
        <div className={isMenuOpen ? 'menu open' : 'menu'}>
          <Switcher org={org} project={project} />
          <nav aria-label="Pages">
            {links.map((entry) => {
              if (typeof entry !== 'object') return entry && <p key={entry}>{entry}</p>;
              const [href, label] = entry;
              const isHere = path === href || (href !== '/' && path.startsWith(`${href}/`));
              return (
                <Link key={href} href={href} aria-current={isHere ? 'page' : undefined}>
                  {label}
                </Link>
              );
            })}
          </nav>
          <nav aria-label="Account" className="foot">
            {user.operator && <Link href="~/operator">Operator</Link>}
            <Link href="~/account">{user.email ?? user.name}</Link>
            <div className="row">
              <select
                aria-label="Theme"
                defaultValue={storedTheme()}
                onChange={({ target }) => applyTheme(target.value)}
              >
                <Options of={THEMES} />
              </select>
              <button type="button" className="quiet" onClick={() => signOut.mutate()}>
                Sign out
              </button>
            </div>
          </nav>
        </div>
      </header>
      <main ref={main} tabIndex={-1}>
        <ErrorNotice error={signOut.error} />
        {children}
      </main>
    </div>
  );
}

export function NotFound(): ReactNode {
  return (
    <Page title="Not found">
      <Empty>
        There is no such page, or it is not yours to see. <Link href="~/">Go to the start.</Link>
      </Empty>
    </Page>
  );
}
