// npm run bench -- [--json] [GROUP…]
import { parseArgs } from 'node:util';
import { measureAdmission } from './groups/admission';
import { measureAdvisedSetup } from './groups/advised';
import { measureAgainstBefore } from './groups/before';
import { measureCauses } from './groups/causes';
import { measureCost } from './groups/cost';
import { measureFairness, measureHogHunt } from './groups/neighbours';
import { measureOverload, measureSoak } from './groups/endurance';
import { measureLiveOutput } from './groups/live';
import { measureHostileTenant } from './groups/hostile';
import { measureGrowth, measureSpike } from './groups/growth';
import { measureMeasuringCost, measureOwnMemory, measureSites } from './groups/memory';
import { measureMigration } from './groups/migration';
import { measurePeakReading } from './groups/peaks';
import { measureAgainstDbos, measureAgentRuns } from './groups/peers';
import { measureRequests } from './groups/requests';
import { measureRestart } from './groups/restart';
import { measureRuns } from './groups/runs';
import { measureScale } from './groups/scale';
import { measureTags } from './groups/tags';
import {
  measureChildren,
  measureQuietKey,
  measureTimerBurst,
  measureWaitingRuns,
  measureWakeUps,
} from './groups/waiting';
import { measureWorkers } from './groups/workers';

const GROUPS = {
  runs: measureRuns,
  'agent-runs': measureAgentRuns,
  dbos: measureAgainstDbos,
  cost: measureCost,
  before: measureAgainstBefore,
  restart: measureRestart,
  requests: measureRequests,
  workers: measureWorkers,
  scale: measureScale,
  tags: measureTags,
  migration: measureMigration,
  fairness: measureFairness,
  live: measureLiveOutput,
  hostile: measureHostileTenant,
  hog: measureHogHunt,
  admission: measureAdmission,
  causes: measureCauses,
  growth: measureGrowth,
  spike: measureSpike,
  'own-memory': measureOwnMemory,
  sites: measureSites,
  measuring: measureMeasuringCost,
  waiting: measureWaitingRuns,
  'wake-ups': measureWakeUps,
  timers: measureTimerBurst,
  children: measureChildren,
  keys: measureQuietKey,
  overload: measureOverload,
  advised: measureAdvisedSetup,
  peaks: measurePeakReading,
  soak: measureSoak,
};

const { values, positionals } = parseArgs({ options: { json: { type: 'boolean' } }, allowPositionals: true });
const unknown = positionals.find((name) => !Object.hasOwn(GROUPS, name));
if (unknown !== undefined) {
  console.error(`There is no group ${unknown}. The groups are ${Object.keys(GROUPS).join(', ')}.`);
  process.exit(2);
}

const rows = [];
for (const name of positionals.length > 0 ? positionals : Object.keys(GROUPS)) {
  console.error(`Measuring ${name}`);
  // Each group starts its own servers, so that none inherits another's data.
  const cleanUps = [];
  try {
    const measured = await GROUPS[name]((cleanUp) => cleanUps.unshift(cleanUp));
    for (const { measure, value, reference } of measured) console.error(`  ${measure}: ${value}, against ${reference}`);
    rows.push(...measured);
  } finally {
    for (const cleanUp of cleanUps) await cleanUp();
  }
}
if (values.json) console.log(JSON.stringify({ rows }));
else console.table(rows);
