import { expect, it } from 'vitest';
import { replayHistory } from './replay';
import { useRunsDatabase } from './runs-database';

const { SIMULATION_SEED, SIMULATION_HISTORIES = '20' } = process.env;

const db = useRunsDatabase();

it('finds that the real statements agree with the simulation in many histories', async () => {
  const seeds = SIMULATION_SEED
    ? [Number(SIMULATION_SEED)]
    : Array.from({ length: Number(SIMULATION_HISTORIES) }, (_, at) => at + 1);
  const reached = new Set();
  for (const seed of seeds) await replayHistory(db, seed, reached);
  expect(reached).toContain('a repeated write');
}, 3_600_000);
