import { join, relative } from 'node:path';
import type { Manifest } from '@berthage/contracts';
import { type BundleFile, type Exclusion, exclusionOf, posix } from '../list-files';
import type { NodeProject } from '../node-project';
import { isWithin } from '../project-files';

/** Something that the install or the worker will miss. The message gives the cause and a fix. */
export interface Finding {
  message: string;
  /** Only a sure finding refuses the deploy. Any other is a warning. */
  isSure: boolean;
}

/** A bundle that is about to be uploaded. Paths are the absolute ones on the author's disk. */
export class Contents {
  /** The agent's folder. */
  readonly folder: string;
  readonly manifest: Manifest;
  private readonly paths: Set<string>;

  constructor(
    readonly top: string,
    /** The folders that are bundled whole. The first is the agent's. */
    readonly packages: readonly string[],
    readonly files: readonly BundleFile[],
    readonly node: NodeProject,
  ) {
    this.folder = node.folder;
    this.manifest = node.manifest;
    this.paths = new Set(files.map(({ name }) => join(top, name)));
  }

  has(path: string): boolean {
    return this.paths.has(path);
  }

  /** An interpreter also takes a path for a folder, and Node for a file that ends in `.js`. */
  hasModule(path: string): boolean {
    return this.has(path) || this.has(`${path}.js`) || [...this.paths].some((one) => isWithin(path, one));
  }

  /** The bundled folder whose ignore files decide on a path. */
  packageOf(path: string): string {
    return this.packages.find((one) => isWithin(one, path)) ?? this.top;
  }

  exclusionOf(path: string): Exclusion | undefined {
    return isWithin(this.top, path) ? exclusionOf(this.packageOf(path), path) : undefined;
  }

  /** A path as the user would type it in the agent's folder. */
  shown(path: string): string {
    return posix(relative(this.folder, path));
  }
}
