// The hostile tenant has a process of its own, so that its work is not in the times that the benchmark takes.
import { once } from 'node:events';
import { setPriority } from 'node:os';
import { startHostileTenant } from '../support/hostile-tenant';

// A real one would not use the server's cores.
setPriority(19);
const stop = await startHostileTenant(JSON.parse(process.env.HOSTILE_PROJECTS));
console.log('started');
await once(process.stdin.resume(), 'end');
console.log(JSON.stringify(await stop()));
