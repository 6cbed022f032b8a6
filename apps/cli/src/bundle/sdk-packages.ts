import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

// Relative to the built file, which is in dist/.
const DIST = fileURLToPath(new URL('.', import.meta.url));

/** The folders of the SDKs, in the form that npm and pip can install. */
export const SDK_PACKAGES = { typescript: join(DIST, 'sdk'), python: join(DIST, 'sdk-python') };
