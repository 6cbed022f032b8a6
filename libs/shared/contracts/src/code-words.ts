import type { Deployment } from './deployments';

/** Which code a deployment has: its commit with the first line of the message, or else the end of its artifact's id. */
export function describeCode({ source, artifactId }: Pick<Deployment, 'source' | 'artifactId'>): string {
  const known = [source?.commit?.slice(0, 8), source?.message?.split('\n')[0]].filter(Boolean);
  return known.length > 0 ? known.join(' ') : `upload ${artifactId.slice(-6)}`;
}
