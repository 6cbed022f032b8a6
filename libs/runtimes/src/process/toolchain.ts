import { spawnSync } from 'node:child_process';
import { chmodSync, copyFileSync, existsSync, realpathSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { cp, rm, symlink } from 'node:fs/promises';
import { basename, dirname, isAbsolute, join } from 'node:path';
import { PYTHON_SDK_PATH } from '@berthage/contracts';
import { INSTALL_VARIABLES } from '../install-script';
import type { Confinement } from './confinement';
import { loadJson, readIfThere } from './files';

const SYSTEM_PATH = '/usr/local/bin:/usr/bin:/bin:/opt/homebrew/bin:/usr/sbin';
const NODE_PREFIX = dirname(dirname(process.execPath));
const NPM_FOLDER = join(NODE_PREFIX, 'lib/node_modules/npm');

/** The languages that tenant code gets: the server's own Node with its npm, the system's Python, and uv if the server has it. */
export class Toolchain {
  private knownPlatform: string | undefined;
  private npm: Promise<void> | undefined;
  private certificates: Record<string, string> | undefined;

  constructor(
    private readonly bin: string,
    private readonly confinement: Confinement,
  ) {
    this.provideUv();
  }

  get platform(): string {
    return (this.knownPlatform ??= `${process.platform}-${process.arch} node-abi-${process.versions.modules} ${pythonTag()}`);
  }

  lacks(program: string): boolean {
    return findProgram(program, `${this.bin}:${SYSTEM_PATH}`) === undefined;
  }

  /** For code in the folder `code`, so that it finds what an install put there. */
  variablesFor(code: string): Record<string, string> {
    const pythonPackages = join(code, '.berthage/python');
    return {
      // The supervisor, which may be root, looks for its programs here too, so the tenant's folders are added only inside.
      PATH: `${this.bin}:${SYSTEM_PATH}`,
      BERTHAGE_OWN_PATH: `${join(code, 'node_modules/.bin')}:${join(pythonPackages, 'bin')}`,
      PYTHONPATH: join(code, PYTHON_SDK_PATH),
      PYTHONUSERBASE: pythonPackages,
      PYTHONUNBUFFERED: '1',
    };
  }

  /** Makes npm available, and returns what an install needs beside `variablesFor`. */
  async readyToInstall(): Promise<Record<string, string>> {
    await (this.npm ??= this.provideNpm().catch((error: unknown) => {
      this.npm = undefined;
      throw error;
    }));
    const { confinement } = this;
    const headers = join(NODE_PREFIX, 'include/node');
    return {
      ...INSTALL_VARIABLES,
      // Otherwise node-gyp downloads the headers.
      ...(existsSync(headers) && !confinement.hides(headers) && { [headersVariable()]: NODE_PREFIX }),
      ...(this.certificates ??= this.provideCertificates()),
      // pip installs into PYTHONUSERBASE when it cannot write to the system. It is forced only where it can, since it then
      // refuses a virtual environment and --target.
      ...(!confinement.sandboxes && !confinement.switchesUid && canWriteToPython() && { PIP_USER: '1' }),
    };
  }

  /** uv's installer puts it in the operator's home folder, where tenant code does not look. It is a single file. */
  private provideUv(): void {
    const provided = join(this.bin, 'uv');
    rmSync(provided, { force: true });
    const found = this.lacks('uv') ? findProgram('uv', process.env.PATH ?? '') : undefined;
    const uv = found && realpathSync(found);
    // A version manager links the name to a program of its own, which would not work here.
    if (uv && basename(uv) === 'uv') (this.confinement.hides(uv) ? copyFileSync : symlinkSync)(uv, provided);
  }

  private async provideNpm(): Promise<void> {
    if (!existsSync(NPM_FOLDER)) return;
    const reachable = this.confinement.hides(NPM_FOLDER) ? join(this.bin, 'npm-package') : NPM_FOLDER;
    if (reachable !== NPM_FOLDER) {
      await rm(reachable, { recursive: true, force: true });
      await cp(NPM_FOLDER, reachable, { recursive: true, dereference: true });
    }
    for (const name of ['npm', 'npx']) {
      await rm(join(this.bin, name), { force: true });
      await symlink(join(reachable, `bin/${name}-cli.js`), join(this.bin, name));
    }
  }

  /** Node ignores the system's authorities, so npm could not reach a registry behind a private one. */
  private provideCertificates(): Record<string, string> {
    const bundle = readIfThere(process.env.NODE_EXTRA_CA_CERTS ?? '');
    if (bundle === undefined) return {};
    // The file may hold a private key as well.
    const certificates = bundle.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
    const copy = join(this.bin, 'authorities.pem');
    writeFileSync(copy, certificates.join('\n'));
    chmodSync(copy, 0o644);
    return { NODE_EXTRA_CA_CERTS: copy };
  }
}

function findProgram(name: string, searchPath: string): string | undefined {
  const folders = searchPath.split(':').filter((folder) => isAbsolute(folder));
  return folders.map((folder) => join(folder, name)).find(existsSync);
}

/** npm 11 warns of the old name at every install, and the node-gyp of npm 10 knows no other. */
function headersVariable(): string {
  const gyp = loadJson(join(NPM_FOLDER, 'node_modules/node-gyp/package.json')) as { version: string } | undefined;
  return parseInt(gyp?.version ?? '') >= 12 ? 'npm_package_config_node_gyp_nodedir' : 'npm_config_nodedir';
}

function pythonTag(): string {
  return askPython('import sysconfig; print(sysconfig.get_config_var("SOABI"))') ?? 'no-python';
}

/** As pip decides it: by the nearest folder that exists. */
function canWriteToPython(): boolean {
  const script = `
import os, pathlib, sysconfig
packages = pathlib.Path(sysconfig.get_path("purelib"))
print(os.access(next(path for path in [packages, *packages.parents] if path.exists()), os.W_OK))`;
  return askPython(script) === 'True';
}

function askPython(script: string): string | undefined {
  const { status, stdout } = spawnSync('python3', ['-I', '-c', script], {
    env: { PATH: SYSTEM_PATH },
    encoding: 'utf8',
    timeout: 30_000,
  });
  return status === 0 ? stdout.trim() : undefined;
}
