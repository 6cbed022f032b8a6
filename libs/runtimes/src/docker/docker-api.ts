import type { RequestOptions } from 'node:http';
import { JsonApi } from '../containers/json-api';

/** Versions are 1.N. Berthage uses only fields that are the same from 1.41, which is Docker 20.10's, to this one. */
const NEWEST_KNOWN = 51;

const minorOf = (version: unknown): number => Number(/^1\.(\d+)$/.exec(String(version))?.[1] ?? 0);

/** Docker's API in one version, since paths without one are deprecated, and mean whatever is newest. */
export class DockerApi extends JsonApi {
  private readonly address: RequestOptions;
  private readonly version: { path: string };

  constructor(host: string) {
    const { protocol, pathname, hostname, port } = new URL(host);
    const address = protocol === 'unix:' ? { socketPath: pathname } : { hostname, port: port || 2375 };
    const version = { path: '' };
    super(() => ({ ...address, ...version }));
    this.address = address;
    this.version = version;
  }

  /** Takes the newest version that both sides know, or else the oldest that the engine still has. */
  async negotiate(): Promise<void> {
    const unversioned = new JsonApi(() => this.address);
    const ping = await unversioned.open('GET', '/_ping');
    const newest = minorOf(ping.resume().headers['api-version']);
    if (newest === 0) throw new Error('it names no version of its API, so it is not a Docker engine');
    const { MinAPIVersion } = await unversioned.call<{ MinAPIVersion?: string }>('GET', `/v1.${newest}/version`);
    this.version.path = `/v1.${Math.max(minorOf(MinAPIVersion), Math.min(newest, NEWEST_KNOWN))}`;
  }
}
