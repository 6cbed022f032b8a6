import type { RunSummary } from '@berthage/contracts';
import { type ReactNode, useEffect, useState, useSyncExternalStore } from 'react';
import { GrowingLines } from '../ui/growing-lines';
import { Section } from '../ui/page';
import { type Chunk, ShownOutput, type StepText } from './shown-output';

const DRAW_AFTER_MS = 50;
const CONNECT_AGAIN_MS = 3000;

interface Shown {
  steps: StepText[];
  isTruncated: boolean;
}

/** What the run's steps have emitted. A run that has emitted nothing has no such section. */
export function LiveOutput({ runId }: { runId: string }): ReactNode {
  const { steps, isTruncated, isCutOff } = useLiveOutput(runId);
  const warning = isCutOff && (
    <span className="stale" role="status">
      The run’s live output cannot be read at the moment. Studio keeps trying.
    </span>
  );
  if (steps.length === 0 && !isTruncated) return warning;
  return (
    <Section title="Live output" lead={isTruncated && 'It reached its limit, and the rest was not kept.'}>
      {warning}
      <GrowingLines label="Live output">
        {steps.map(({ stepId, text, isCut }) => (
          <div key={stepId}>
            <div className="muted">Step {stepId}</div>
            {isCut && '…'}
            {text}
          </div>
        ))}
      </GrowingLines>
    </Section>
  );
}

function useLiveOutput(runId: string): Shown & { isCutOff: boolean } {
  const [shown, setShown] = useState<Shown>({ steps: [], isTruncated: false });
  const [isComplete, setIsComplete] = useState(false);
  const [failures, setFailures] = useState(0);
  const [isCutOff, setIsCutOff] = useState(false);
  // A browser keeps only six connections to a server, so tabs that are out of sight must not hold one each.
  const isHidden = useSyncExternalStore(onVisibilityChange, () => document.hidden);

  useEffect(() => {
    if (isHidden || isComplete) return;
    const source = new EventSource(`/v1/runs/${encodeURIComponent(runId)}/events?steps=false`);
    const output = new ShownOutput();
    let isTruncated = false;
    let [drawTimer, connectTimer]: (number | undefined)[] = [];
    const draw = (): void => {
      drawTimer = undefined;
      setShown({ steps: output.steps, isTruncated });
    };
    const on = (type: string, handle: (data: unknown) => void): void =>
      source.addEventListener(type, ({ data }: MessageEvent<string>) => {
        handle(JSON.parse(data));
        drawTimer ??= window.setTimeout(draw, DRAW_AFTER_MS);
      });
    on('chunk', (chunk) => output.add(chunk as Chunk));
    on('reset', (reset) => output.reset((reset as Chunk).stepId));
    on('truncated', () => (isTruncated = true));
    on('run', (run) => {
      if ((run as RunSummary).endedAt === null) return;
      draw();
      source.close();
      setIsComplete(true);
    });
    let isOpen = false;
    source.addEventListener('open', () => {
      isOpen = true;
      setIsCutOff(false);
    });
    // An EventSource resumes by itself after a broken connection, but not after a refusal, such as a 503.
    source.addEventListener('error', () => {
      // A stream that ends is no news. Failing to open it again is.
      setIsCutOff(!isOpen);
      isOpen = false;
      if (source.readyState === EventSource.CLOSED)
        connectTimer = window.setTimeout(() => setFailures(failures + 1), CONNECT_AGAIN_MS);
    });
    return () => {
      source.close();
      clearTimeout(drawTimer);
      clearTimeout(connectTimer);
    };
  }, [runId, isHidden, isComplete, failures]);
  return { ...shown, isCutOff };
}

function onVisibilityChange(listener: () => void): () => void {
  document.addEventListener('visibilitychange', listener);
  return () => document.removeEventListener('visibilitychange', listener);
}
