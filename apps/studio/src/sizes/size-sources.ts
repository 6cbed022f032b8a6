import type { SizeSource } from '@berthage/contracts';

export const SIZE_SOURCES: Record<SizeSource, string> = {
  environment: 'the environment’s own setting',
  project: 'the project’s default',
  last_deployed: 'its last deployment',
  default: 'the installation’s default',
};
