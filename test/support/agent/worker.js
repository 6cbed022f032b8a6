import { serve } from '@berthage/sdk';
import { atStartUp } from './version.js';
import { workflows } from './workflows.js';

await atStartUp?.();
await serve({ workflows });
