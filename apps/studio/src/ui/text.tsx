import { formatDuration, formatResources, type Size } from '@berthage/contracts';
import { type ReactNode, useSyncExternalStore } from 'react';

const TONES = {
  good: ['active', 'ready', 'completed', 'finished', 'healthy', 'delivered', 'right_sized'],
  bad: [
    'failed',
    'oom',
    'oom_suspected',
    'crashed',
    'lost',
    'unhealthy',
    'out_of_memory',
    'refused',
    'suspended',
    'culprit',
  ],
  warn: [
    'held',
    'unknown_outcome',
    'host_pressure',
    'interrupted',
    'draining',
    'leak',
    'near_ceiling',
    'cpu_throttled',
    'open',
    'retrying',
  ],
  busy: ['running', 'waiting', 'rolling_out', 'starting', 'pending', 'awaiting_check'],
};

const WORDS: Record<string, string> = {
  oom: 'out of memory',
  oom_suspected: 'out of memory, suspected',
  planned: 'planned stop',
  startup: 'start-up',
  cpu_throttled: 'CPU throttled',
  customer: 'Customer-hosted',
  serverless: 'Serverless',
};

/** An enum value as people read it. */
export function wordsFor(value: string): string {
  return WORDS[value] ?? value.replaceAll('_', ' ');
}

function toneOf(value: string): string {
  return Object.entries(TONES).find(([, values]) => values.includes(value))?.[0] ?? 'plain';
}

export function Badge({ of, tone = toneOf(of) }: { of: string; tone?: string }): ReactNode {
  return <span className={`badge ${tone}`}>{wordsFor(of)}</span>;
}

/** An id begins with the time it was made, so its end is what tells two apart. */
export function ShortId({ of }: { of: string }): ReactNode {
  return (
    <code title={of}>
      {of.slice(0, 4)}
      {of.length > 14 ? `…${of.slice(-6)}` : of.slice(4)}
    </code>
  );
}

export function SizeText({ of }: { of: Size | null }): ReactNode {
  return (
    of && (
      <span>
        <span className="whole">{of.label}</span> <span className="muted whole">({formatResources(of)})</span>
      </span>
    )
  );
}

function everySecond(tick: () => void): () => void {
  const timer = setInterval(tick, 1000);
  return () => clearInterval(timer);
}

export function useNow(): number {
  return useSyncExternalStore(everySecond, () => Math.floor(Date.now() / 1000) * 1000);
}

export function When({ at, otherwise = '' }: { at: string | null; otherwise?: string }): ReactNode {
  const now = useNow();
  if (at === null) return <span className="muted">{otherwise}</span>;
  const ms = Math.round((now - Date.parse(at)) / 1000) * 1000;
  return (
    <time dateTime={at} title={new Date(at).toLocaleString()}>
      {Math.abs(ms) < 5000 ? 'just now' : ms > 0 ? `${formatDuration(ms)} ago` : `in ${formatDuration(-ms)}`}
    </time>
  );
}

export function durationBetween(from: string, to: string | null): string {
  return to === null ? '' : formatDuration(Math.max(0, Date.parse(to) - Date.parse(from)));
}

/** A sentence of Berthage's own, with the names and commands that it quotes in backticks set as code. */
export function Sentence({ children }: { children: string }): ReactNode {
  return children.split(/`([^`]*)`/).map((piece, at) => (at % 2 === 1 ? <code key={at}>{piece}</code> : piece));
}
