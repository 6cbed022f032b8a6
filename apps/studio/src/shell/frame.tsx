import { type ReactNode, use, useEffect, useRef, useState } from 'react';
import { Link, useLocation } from 'wouter';
import { SignOutButton } from '../entry/parts';
import { OpenProject } from '../project/context';
import { Options } from '../ui/form';
import { Icon, type IconName } from '../ui/icon';
import { Empty } from '../ui/loaded';
import { Page } from '../ui/page';
import { Logo } from './logo';
import { OperatorWarnings } from './operator-warnings';
import { Search } from './search';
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

const ICONS: Partial<Record<string, IconName>> = {
  Runs: 'play',
  Schedules: 'clock',
  Deployments: 'box',
  Memory: 'chip',
  Incidents: 'warning',
  Environments: 'layers',
  Secrets: 'lock',
  Members: 'person',
  Tokens: 'key',
  Webhooks: 'send',
  'Audit log': 'list',
  Sizes: 'chip',
  Plans: 'layers',
  Users: 'person',
};
const iconOf = (label: string): IconName => ICONS[label] ?? 'grid';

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
  // As loading a page would: back to the top, where a keyboard or a screen reader goes on from.
  useEffect(() => {
    scrollTo(0, 0);
    main.current?.focus({ preventScroll: true });
  }, [path]);
  const menuButton = useRef<HTMLButtonElement>(null);
  const closeMenu = (): void => {
    setMenuOpenOn(undefined);
    menuButton.current?.focus();
  };
  const pages = links
    .filter((entry) => typeof entry === 'object')
    .map(([href, name]) => ({ href, name, icon: iconOf(name), note: 'page' }));

  return (
    <div className="frame" onKeyDown={({ key }) => key === 'Escape' && isMenuOpen && closeMenu()}>
      <header className="top">
        <Link href="~/" className="brand">
          <Logo /> Berthage
        </Link>
        <Search firstIn={use(OpenProject)?.id} pages={pages} />
        <button
          ref={menuButton}
          type="button"
          aria-expanded={isMenuOpen}
          onClick={() => setMenuOpenOn(isMenuOpen ? undefined : path)}
        >
          Menu
        </button>
      </header>
      <aside className={isMenuOpen ? 'side open' : 'side'}>
        <Switcher org={org} project={project} />
        <nav aria-label="Pages" onClick={() => setMenuOpenOn(undefined)}>
          {links.map((entry) => {
            if (typeof entry !== 'object') return entry && <p key={entry}>{entry}</p>;
            const [href, label] = entry;
            const isHere = path === href || (href !== '/' && path.startsWith(`${href}/`));
            return (
              <Link key={href} href={href} aria-current={isHere ? 'page' : undefined}>
                <Icon of={iconOf(label)} /> {label}
              </Link>
            );
          })}
        </nav>
        <nav aria-label="Account" className="foot">
          {user.operator && (
            <Link href="~/operator">
              <Icon of="sliders" /> Operator
            </Link>
          )}
          <Link href="~/account">
            <Icon of="person" /> <span className="clipped">{user.email ?? user.name}</span>
          </Link>
          <div className="row">
            <select aria-label="Theme" defaultValue={storedTheme()} onChange={({ target }) => applyTheme(target.value)}>
              <Options of={THEMES} />
            </select>
            <SignOutButton />
          </div>
        </nav>
      </aside>
      <main ref={main} tabIndex={-1}>
        {user.operator && <OperatorWarnings />}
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
