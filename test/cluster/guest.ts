import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { endProcess, freePort, until } from '../support/wait';
import { CACHE, spawnTied } from './tools';

/** The guest's only way out: each of these leads to one server that the tests started on this machine's loopback. */
export const HOST_ADDRESS = '10.0.2.100';
const DOORS = ['api', 'world', 'postgres', 'redis', 'kubernetes', 'index'];
const FIRST_DOOR_PORT = 7000;
/** The guest's two registries have the same images. */
export const REGISTRY = 'localhost:5000';
export const PRIVATE_REGISTRY = { host: 'localhost:5001', user: 'berthage', password: 'registry-password' };
export const NODE_IMAGE = `${REGISTRY}/node:test`;
export const SERVER_IMAGE = `${REGISTRY}/berthage:test`;
/** Leases and deadlines for an emulated processor. */
export const PATIENT = {
  BERTHAGE_LEASE_MS: '120000',
  BERTHAGE_READY_TIMEOUT_MS: '1200000',
  BERTHAGE_START_TIMEOUT_MS: '900000',
  BERTHAGE_INSTALL_TIMEOUT_MS: '1800000',
  BERTHAGE_DATABASE_TIMEOUT_MS: '120000',
};

const KERNEL_ARGUMENTS = [
  'console=ttyS0 quiet panic=-1 net.ifnames=0',
  'mitigations=off init_on_alloc=0 apparmor=0 audit=0 systemd.setenv=GOGC=400',
  // With the same addresses each time, QEMU translates a program once, however often it starts.
  'nokaslr norandmaps',
  // On a busy machine the kernel would distrust this clock, and take one that is many times slower to read.
  'tsc=reliable',
];

/** A virtual machine with cgroup v2, systemd, Docker and a kubelet. It forgets everything when it ends. */
export class Guest {
  folder = mkdtempSync(join(tmpdir(), 'berthage-guest-'));
  doors = new Map();
  /** On this machine's loopback. `open` is the same number in the guest. */
  ports = {};

  async boot() {
    for (const name of ['shell', 'docker', 'kubelet', 'server']) this.ports[name] = await freePort();
    const { shell, ...open } = this.ports;
    const forwards = [
      `hostfwd=tcp:127.0.0.1:${shell}-:22`,
      ...Object.values(open).map((port) => `hostfwd=tcp:127.0.0.1:${port}-:${port}`),
    ];
    for (const [at, name] of DOORS.entries()) {
      const port = await this.addDoor(name);
      forwards.push(`guestfwd=tcp:${HOST_ADDRESS}:${FIRST_DOOR_PORT + at}-cmd:busybox nc 127.0.0.1 ${port}`);
    }
    const args = [
      ...'-accel tcg,tb-size=1024 -cpu qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt -smp 1 -m 5G -nodefaults -display none -no-reboot'.split(
        ' ',
      ),
      ...[
        '-kernel',
        join(CACHE, 'vmlinuz'),
        '-initrd',
        join(CACHE, 'initrd'),
        '-serial',
        `file:${this.folder}/console`,
      ],
      ...['-append', KERNEL_ARGUMENTS.join(' ')],
      ...['-monitor', `unix:${this.folder}/monitor,server,nowait`],
      ...['-drive', `file=${CACHE}/system.img,format=raw,if=virtio,snapshot=on,cache=unsafe`],
      ...['-nic', ['user,model=virtio-net-pci,restrict=on', ...forwards].join(), '-device', 'virtio-rng-pci'],
    ];
    this.qemu = spawnTied('qemu-system-x86_64', args, ['ignore', 'ignore', 'inherit']);
    await until(() => {
      if (this.qemu.exitCode !== null)
        throw new Error(`The guest did not boot:\n${readFileSync(join(this.folder, 'console'))}`);
      return this.sh('echo up', AbortSignal.timeout(3000)).catch(() => false);
    });
  }

  /** Returns the address at which the guest reaches `url`, which is on this machine's loopback. */
  expose(door, url) {
    const { port } = new URL(url);
    this.doors.get(door).target = Number(port);
    return url.replace(`127.0.0.1:${port}`, `${HOST_ADDRESS}:${this.portOf(door)}`);
  }

  portOf(door) {
    return FIRST_DOOR_PORT + DOORS.indexOf(door);
  }

  /** Makes a port of the guest the same port on this machine's loopback. */
  forward(port) {
    connect(join(this.folder, 'monitor')).end(`hostfwd_add tcp:127.0.0.1:${port}-:${port}\n`).resume();
  }

  /** Runs a script as root, and returns its output. */
  async sh(script, signal) {
    const socket = connect({ host: '127.0.0.1', port: this.ports.shell, signal });
    socket.write(`export HOME=/root; (set -e\n${script}\n) </dev/null; echo "status $?"; exit\n`);
    const answer = await text(socket);
    if (!answer.endsWith('status 0\n')) throw new Error(`${script}\nfailed in the guest:\n${answer}`);
    return answer.slice(0, -'status 0\n'.length).trim();
  }

  write(path, contents) {
    return this.sh(`mkdir -p "$(dirname ${path})"; base64 -d >${path} <<<${Buffer.from(contents).toString('base64')}`);
  }

  startDocker() {
    return this.sh(`systemctl start docker registry
      systemd-run -q --unit docker-port socat -t 60 TCP-LISTEN:${this.ports.docker},fork,reuseaddr UNIX:/run/docker.sock`);
  }

  /** The Dockerfile's last stage. What its first would make is made on this machine, since the guest cannot reach npm. */
  async buildServerImage() {
    const dockerfile = readFileSync('deploy/Dockerfile', 'utf8');
    const lastStage = dockerfile
      .slice(dockerfile.lastIndexOf('FROM '))
      .replace('COPY --from=build /opt/berthage', 'ADD app.tar');
    await this.write('/opt/image/Dockerfile', `ARG NODE_IMAGE\n${lastStage}`);
    await this.sh(`docker build --network none --build-arg NODE_IMAGE=${NODE_IMAGE} --tag ${SERVER_IMAGE} /opt/image`);
  }

  async dispose() {
    if (this.qemu) await endProcess(this.qemu, 'SIGKILL');
    for (const { server } of this.doors.values()) server.close();
    rmSync(this.folder, { recursive: true, force: true });
  }

  /** QEMU's forwards are fixed at its start, before the servers behind them have ports. */
  async addDoor(name) {
    const door = {};
    door.server = createServer({ noDelay: true }, (inner) => {
      if (door.target === undefined) return inner.destroy();
      const outer = connect({ host: '127.0.0.1', port: door.target, noDelay: true });
      inner
        .on('error', () => outer.destroy())
        .pipe(outer)
        .on('error', () => inner.destroy())
        .pipe(inner);
    }).listen(0, '127.0.0.1');
    await once(door.server, 'listening');
    this.doors.set(name, door);
    return door.server.address().port;
  }
}
