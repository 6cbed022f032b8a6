import { Berthage } from '@berthage/sdk/client';
import { show } from '../browser.js';

const url = process.env.BERTHAGE_URL;
const run = await new Berthage({ url, token: process.env.BERTHAGE_TOKEN }).start('review', { text: 'Hello there' });
const { token } = await run.createToken({ scopes: ['read', 'signal'] });
await run.signal('approval', { granted: true });

const element = {};
await show({ url, runId: run.id, token }, element);
console.log(element.textContent);
