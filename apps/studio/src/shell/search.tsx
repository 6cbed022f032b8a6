import type { Match } from '@berthage/contracts';
import { type KeyboardEvent, type ReactNode, type RefObject, useEffect, useId, useRef, useState } from 'react';
import { useLocation } from 'wouter';
import { client } from '../api/client';
import { useApi } from '../api/hooks';
import { lastKnown } from '../api/reading';
import { Icon, type IconName } from '../ui/icon';
import { Loaded } from '../ui/loaded';
import { Badge, ShortId } from '../ui/text';

const PAUSE_MS = 120;

export interface Destination {
  href: string;
  icon: IconName;
  name: ReactNode;
  /** What it is, and where. */
  note: string;
  status?: string | null;
}

interface Props {
  /** The open project, whose matches come first. */
  firstIn: string | undefined;
  pages: readonly (Destination & { name: string })[];
}

/** A combobox: the focus stays in the field, and the arrow keys move through the matches. */
export function Search({ firstIn, pages }: Props): ReactNode {
  const [, navigate] = useLocation();
  const listId = useId();
  const field = useRef<HTMLInputElement>(null);
  const [typed, setTyped] = useState('');
  const [isFocused, setFocused] = useState(false);
  const [active, setActive] = useState(0);
  useShortcut(field);

  const text = typed.trim();
  const asked = useAfterPause(text);
  const reading = useApi('search', { query: { text: asked, firstIn } }, { everyMs: false, enabled: asked !== '' });
  const matches = asked === text ? lastKnown(reading) : undefined;
  const found = [
    ...pages.filter(({ name }) => text !== '' && name.toLowerCase().startsWith(text.toLowerCase())),
    ...(matches?.items.map(destinationOf) ?? []),
  ];
  const hasList = isFocused && found.length > 0;

  const go = ({ href }: Destination): void => {
    setTyped('');
    navigate(href);
    document.querySelector('main')?.focus({ preventScroll: true });
  };
  /** Someone who pastes an id presses Enter before the answer is there. A failure is shown by `reading`. */
  const goToFirstMatch = async (): Promise<void> => {
    const answer = await client.call('search', { query: { text, firstIn } }).catch(() => undefined);
    const [first] = answer?.items ?? [];
    if (first && field.current?.value === typed) go(destinationOf(first));
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    const { key, nativeEvent } = event;
    if (nativeEvent.isComposing) return;
    if (key === 'Enter' && found[active]) go(found[active]);
    else if (key === 'Enter' && text !== '') void goToFirstMatch();
    else if (key === 'Escape' && typed !== '') setTyped('');
    else if (key === 'Escape') document.querySelector('main')?.focus({ preventScroll: true });
    else if (hasList && (key === 'ArrowDown' || key === 'ArrowUp'))
      setActive((active + found.length + (key === 'ArrowDown' ? 1 : -1)) % found.length);
    else return;
    event.preventDefault();
  };

  return (
    <div className="search" role="search">
      <Icon of="search" />
      <input
        ref={field}
        role="combobox"
        aria-label="Search"
        aria-keyshortcuts="/ Control+K Meta+K"
        aria-autocomplete="list"
        aria-expanded={hasList}
        aria-controls={hasList ? listId : undefined}
        aria-activedescendant={hasList ? `${listId}-${active}` : undefined}
        placeholder="Search for an id or a tag"
        autoComplete="off"
        autoCapitalize="off"
        spellCheck={false}
        enterKeyHint="go"
        maxLength={2000}
        value={typed}
        onChange={({ target }) => {
          setTyped(target.value);
          setActive(0);
        }}
        onFocus={() => setFocused(true)}
        onBlur={() => setFocused(false)}
        onKeyDown={onKeyDown}
      />
      <kbd aria-hidden>/</kbd>
      {isFocused && (
        // A press must not take the focus from the field, or the list would close before the click.
        <div className="matches" tabIndex={-1} onMouseDown={(event) => event.preventDefault()}>
          {hasList && (
            <ul id={listId} role="listbox" aria-label="Matches">
              {found.map((one, at) => (
                <li
                  key={at}
                  ref={at === active ? scrollIntoSight : undefined}
                  id={`${listId}-${at}`}
                  role="option"
                  aria-selected={at === active}
                  onPointerMove={() => setActive(at)}
                  onClick={() => go(one)}
                >
                  <Icon of={one.icon} />
                  <span>
                    <span className="clipped">{one.name}</span>
                    <small className="clipped">{one.note}</small>
                  </span>
                  {one.status && <Badge of={one.status} />}
                </li>
              ))}
            </ul>
          )}
          <p role="status">
            {text === '' ? (
              'Paste an id, or a link or log line that has one. Or type the start of a tag, a workflow, a project or a page.'
            ) : (
              <Loaded query={asked === text ? reading : { state: 'loading', refresh: reading.refresh }} isInline>
                {({ isPartial }) => [
                  found.length === 0 && 'Nothing that you can see matches. ',
                  isPartial && 'Tags and workflows were looked for in only 50 of your projects.',
                ]}
              </Loaded>
            )}
          </p>
        </div>
      )}
    </div>
  );
}

function scrollIntoSight(option: HTMLElement | null): void {
  option?.scrollIntoView({ block: 'nearest' });
}

function useAfterPause(value: string): string {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), PAUSE_MS);
    return () => clearTimeout(timer);
  }, [value]);
  return settled;
}

/** Ctrl+K or ⌘K anywhere, and "/" where it is not being typed. */
function useShortcut(field: RefObject<HTMLInputElement | null>): void {
  useEffect(() => {
    const listen = (event: globalThis.KeyboardEvent): void => {
      const { key, ctrlKey, metaKey, target } = event;
      const isInside = (selector: string): boolean => target instanceof Element && target.closest(selector) !== null;
      const isShortcut = ctrlKey || metaKey ? key === 'k' : key === '/' && !isInside('input, textarea');
      if (!isShortcut || isInside('dialog, [role=dialog]')) return;
      event.preventDefault();
      field.current?.focus();
      field.current?.select();
    };
    addEventListener('keydown', listen);
    return () => removeEventListener('keydown', listen);
  }, [field]);
}

function destinationOf({ kind, id, name, status, belongsTo, org, project, environment }: Match): Destination {
  const runsWith = (filter: string): string => `/runs?${new URLSearchParams({ [filter]: name ?? '' }).toString()}`;
  const deployment = belongsTo && `/deployments/${belongsTo}`;
  const places: Record<Match['kind'], [IconName, string]> = {
    run: ['play', `/runs/${id}`],
    deployment: ['box', `/deployments/${id}`],
    incident: ['warning', `/incidents/${id}`],
    worker: ['chip', deployment ?? `?environment=${environment}`],
    artifact: ['box', deployment ?? '/deployments'],
    environment: ['layers', `?environment=${environment}`],
    project: ['grid', ''],
    webhook: ['send', '/settings/webhooks'],
    delivery: ['send', '/settings/webhooks'],
    tag: ['tag', runsWith('tag')],
    workflow: ['branch', runsWith('workflow')],
  };
  const [icon, path] = places[kind];
  return {
    href: `~/projects/${org}/${project}${path}`,
    icon,
    name: (
      <>
        {name} {id !== null && <ShortId of={id} />}
      </>
    ),
    // The most telling comes first, since a long line is cut off.
    note: [kind, environment, kind !== 'project' && project, org].filter(Boolean).join(' · '),
    status,
  };
}
