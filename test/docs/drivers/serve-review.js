// The files in this folder use the manual's samples, which samples.full.test.ts compiles into the folder above.
import { serve } from '@berthage/sdk';
import { review } from '../review.js';

await serve({ workflows: [review] });
