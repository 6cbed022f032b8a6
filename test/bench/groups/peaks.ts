import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { BIN } from '../../support/cli';
import { heavyTailedPeaks } from '../../support/heavy-tail';
import { times } from '../../support/wait';
import { median, row } from '../figures';

const REPORT_MEMORY = 'data:text/javascript,process.on("exit", () => console.error(process.resourceUsage().maxRSS))';

const FILES = {
  CSV: (peaks) =>
    `run,ended_at,workflow,peak_mib\n${peaks.map((mib, at) => `run_${1e9 + at},2026-03-01T12:00:00Z,triage,${mib}.5\n`).join('')}`,
  'Prometheus samples': (peaks) => {
    const series = (pod) => ({
      metric: { pod: `agent-${pod}`, container: 'worker' },
      values: peaks
        .slice(pod * 1000, (pod + 1) * 1000)
        .map((mib, at) => [1_772_366_400 + 15 * at, String(mib * 2 ** 20)]),
    });
    return JSON.stringify({
      status: 'success',
      data: { resultType: 'matrix', result: times(peaks.length / 1000, series) },
    });
  },
};

/** For each kind of file: the whole command's time and peak memory on 100,000 values and on a million. Medians of three. */
export function measurePeakReading(onEnd) {
  const folder = mkdtempSync(join(tmpdir(), 'berthage-bench-'));
  onEnd(() => rmSync(folder, { recursive: true }));
  const measure = (write, count) => {
    const [path, peaks] = [join(folder, 'peaks'), heavyTailedPeaks(1, count)];
    writeFileSync(path, write(peaks));
    const highest = peaks.reduce((a, b) => Math.max(a, b));
    const rounds = times(3, () => {
      const start = performance.now();
      const args = ['--import', REPORT_MEMORY, BIN, 'capacity', 'peaks', path, '--json'];
      const { stdout, stderr } = spawnSync(process.execPath, args, { encoding: 'utf8' });
      const ms = performance.now() - start;
      if (![highest, highest + 1].includes(JSON.parse(stdout || '{}').maxMib))
        throw new Error(`The peaks were misread: ${stderr}`);
      return { ms, mib: Number(stderr.trim().split('\n').at(-1)) / 1024 };
    });
    return { ms: median(rounds.map(({ ms }) => ms)), mib: median(rounds.map(({ mib }) => mib)) };
  };
  return Object.entries(FILES).flatMap(([kind, write]) => {
    const [few, many] = [measure(write, 100_000), measure(write, 1_000_000)];
    return [
      row(`MiB to read a million peaks (${kind})`, many.mib, 300, { atMost: 1 }),
      row(`Milliseconds to read them, against 100,000 (${kind})`, many.ms, few.ms, { atMost: 12 }),
    ];
  });
}
