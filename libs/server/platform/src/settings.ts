import { GITHUB_ACTIONS } from '@berthage/contracts';
import { z } from 'zod';
import { DEFAULT_DEADLINES } from './database/connection';
import { DEFAULT_CONNECTIONS, LEAST_CONNECTIONS } from './database/connection-budget';
import { readDatabaseUrl } from './database/libpq/connection-options';
import { parseRange } from './outbound/address-rule';
import {
  choice,
  days,
  json,
  list,
  optionalRatio,
  optionalText,
  optionalUrl,
  optionalWhole,
  refuse,
  StartupError,
  text,
  throwIfRefused,
  timerMs,
  whole,
} from './read-setting';

export { StartupError };

const MIB = 1024 * 1024;
const OBJECTS = z.array(z.looseObject({}));

export type ServerRole = 'all' | 'api' | 'controller';

export interface ServerOptions {
  host: string;
  port: number;
  dataDir: string;
  role: ServerRole;
  version: string;
}

/** A namespace's name has at most 63 characters, and the project's id needs half. */
function namespacePrefix(name: string): string {
  const value = text(name, 'berthage');
  if (/^[a-z\d][a-z\d-]{0,29}$/.test(value)) return value;
  return refuse(`${name} must be at most 30 small letters, digits and hyphens, not "${value}".`, value);
}

function addresses(name: string): string[] {
  const entries = list(name);
  const wrong = entries.find((entry) => parseRange(entry) === undefined);
  if (wrong === undefined) return entries;
  return refuse(`${name} must list addresses or CIDR ranges, such as 127.0.0.1,10.0.0.0/8, not "${wrong}".`, []);
}

/** Signing keys are fetched from an issuer, so plain HTTP will do only on this host. */
function issuerUrl(name: string, value: string): string {
  if (URL.canParse(value) && /^(https:\/\/|http:\/\/(127\.0\.0\.1|localhost)([:/]|$))/.test(value)) return value;
  return refuse(`${name} must be an https:// URL, not "${value}".`, value);
}

function redisUrl(name: string): string | undefined {
  const value = optionalUrl(name, ['redis', 'rediss', 'valkey', 'valkeys'], (url) => {
    // The client would throw an error that quotes the URL, password and all.
    try {
      const { username, password } = new URL(url);
      decodeURIComponent(username + password);
    } catch {
      throw new StartupError(`${name} is not a URL. In a password, write / as %2F, # as %23, ? as %3F and % as %25.`);
    }
  });
  return value?.replace(/^valkey/, 'redis');
}

function httpUrls(name: string): string | undefined {
  const value = optionalText(name);
  if (value?.split(',').every((url) => /^\s*https?:\/\//.test(url) && URL.canParse(url)) ?? true) return value;
  return refuse(`${name} must be http:// or https:// URLs, separated by commas.`, value);
}

function origin(name: string): string | undefined {
  const value = optionalText(name)?.replace(/\/$/, '');
  if (value === undefined) return undefined;
  if (/^https?:\/\//.test(value) && URL.canParse(value) && new URL(value).pathname === '/')
    return new URL(value).origin;
  return refuse(`${name} must be a scheme and a host with no path, such as https://berthage.example.com.`, value);
}

export interface OidcProvider {
  issuer: string;
  clientId: string;
  clientSecret: string | undefined;
  label: string;
}

function oidcProvider(): OidcProvider | undefined {
  const [issuer, clientId] = [optionalText('BERTHAGE_OIDC_ISSUER'), optionalText('BERTHAGE_OIDC_CLIENT_ID')];
  const clientSecret = optionalText('BERTHAGE_OIDC_CLIENT_SECRET');
  const label = text('BERTHAGE_OIDC_LABEL', 'single sign-on');
  if (issuer === undefined && clientId === undefined) return undefined;
  if (issuer === undefined || clientId === undefined || optionalText('BERTHAGE_PUBLIC_URL') === undefined)
    return refuse<OidcProvider | undefined>(
      'OpenID Connect needs BERTHAGE_OIDC_ISSUER, BERTHAGE_OIDC_CLIENT_ID and BERTHAGE_PUBLIC_URL.',
      undefined,
    );
  return { issuer: issuerUrl('BERTHAGE_OIDC_ISSUER', issuer), clientId, clientSecret, label };
}

/** Only the docker runtime judges it: a developer's shell may name an engine that Berthage cannot use. */
function dockerHost(isUsed: boolean): string {
  const host = text('DOCKER_HOST', 'unix:///var/run/docker.sock');
  if (isUsed) optionalUrl('DOCKER_HOST', ['unix', 'tcp']);
  return host;
}

function token(name: string): string | undefined {
  const value = optionalText(name);
  if (value === undefined || /^[\x21-\x7e]{16,200}$/.test(value)) return value;
  return refuse(`${name} must be 16 to 200 printable ASCII characters, with no spaces.`, value);
}

export const readSecretKeys = (): string[] => list('BERTHAGE_SECRET_KEY');

/** Everything that an operator can set. docs/reference/server.md says what each one means. */
export class Settings {
  readonly databaseUrl = optionalUrl('DATABASE_URL', ['postgres', 'postgresql'], readDatabaseUrl);
  readonly databaseConnections = whole('BERTHAGE_DATABASE_CONNECTIONS', DEFAULT_CONNECTIONS, LEAST_CONNECTIONS);
  readonly databaseDeadlines = {
    silenceMs: timerMs('BERTHAGE_DATABASE_SILENCE_MS', DEFAULT_DEADLINES.silenceMs, 200),
    timeoutMs: timerMs('BERTHAGE_DATABASE_TIMEOUT_MS', DEFAULT_DEADLINES.timeoutMs, 1000),
  };
  readonly redisUrl = redisUrl('REDIS_URL');
  readonly redisPrefix = text('BERTHAGE_REDIS_PREFIX', 'berthage');
  readonly adminToken = token('BERTHAGE_ADMIN_TOKEN');
  readonly logLevel = choice('BERTHAGE_LOG_LEVEL', ['info', 'debug', 'warn', 'error']);
  readonly metricsToken = token('BERTHAGE_METRICS_TOKEN');
  readonly shutdownDelayMs = timerMs('BERTHAGE_SHUTDOWN_DELAY_MS', 0, 0);
  readonly shutdownTimeoutMs = timerMs('BERTHAGE_SHUTDOWN_TIMEOUT_MS', 20_000);

  readonly publicUrl = origin('BERTHAGE_PUBLIC_URL');
  readonly trustedProxies = addresses('BERTHAGE_TRUSTED_PROXIES');
  readonly secretKeys = readSecretKeys();
  readonly oidc = oidcProvider();
  readonly ciIssuers = list('BERTHAGE_CI_ISSUERS', [GITHUB_ACTIONS, 'https://gitlab.com']).map((issuer) =>
    issuerUrl('BERTHAGE_CI_ISSUERS', issuer),
  );
  readonly sessionMs = whole('BERTHAGE_SESSION_MS', 14 * 86_400_000);
  readonly maxRequestsPerSecond = whole('BERTHAGE_MAX_REQUESTS_PER_SECOND', 100);
  readonly maxRunRequestsPerSecond = whole('BERTHAGE_MAX_RUN_REQUESTS_PER_SECOND', 5000);
  readonly maxWorkerRequestsPerSecond = whole('BERTHAGE_MAX_WORKER_REQUESTS_PER_SECOND', 2000);
  readonly maxOpenRequests = whole('BERTHAGE_MAX_OPEN_REQUESTS', 5000);
  readonly transferMemoryMib = whole('BERTHAGE_TRANSFER_MEMORY_MIB', 150, 3);
  readonly heavyWorkPercent = whole('BERTHAGE_HEAVY_WORK_PERCENT', 10);
  readonly slowClientMs = whole('BERTHAGE_SLOW_CLIENT_MS', 30_000, 1000);
  readonly maxEventStreams = whole('BERTHAGE_MAX_EVENT_STREAMS', 200);
  readonly maxProjectEventStreams = whole('BERTHAGE_MAX_PROJECT_EVENT_STREAMS', 10_000);

  readonly runtime = choice('BERTHAGE_RUNTIME', ['process', 'docker', 'kubernetes']);
  readonly workerImage = text('BERTHAGE_WORKER_IMAGE', 'node:24-bookworm');
  readonly startTimeoutMs = timerMs('BERTHAGE_START_TIMEOUT_MS', 300_000);
  readonly docker = {
    host: dockerHost(this.runtime === 'docker'),
    network: text('BERTHAGE_DOCKER_NETWORK', 'berthage-workers'),
  };
  readonly kubernetes = {
    kubeconfig: optionalText('KUBECONFIG'),
    namespacePrefix: namespacePrefix('BERTHAGE_KUBERNETES_NAMESPACE_PREFIX'),
    nodeSelector:
      json('BERTHAGE_KUBERNETES_NODE_SELECTOR', z.record(z.string(), z.string()), '{"pool": "agents"}') ?? {},
    tolerations: json('BERTHAGE_KUBERNETES_TOLERATIONS', OBJECTS, '[{"key": "agents", "operator": "Exists"}]') ?? [],
    runtimeClass: optionalText('BERTHAGE_KUBERNETES_RUNTIME_CLASS'),
    egress: json('BERTHAGE_KUBERNETES_EGRESS', OBJECTS, '[{"to": [{"ipBlock": {"cidr": "10.1.0.0/16"}}]}]') ?? [],
    pullSecretFiles: list('BERTHAGE_KUBERNETES_PULL_SECRET_FILES'),
    scratchRequestMib: optionalWhole('BERTHAGE_KUBERNETES_SCRATCH_REQUEST_MIB', 0),
  };
  readonly workerApiUrl = httpUrls('BERTHAGE_WORKER_API_URL');
  readonly enforcement = choice('BERTHAGE_ENFORCEMENT', ['auto', 'watchdog']);
  readonly sandbox = choice('BERTHAGE_SANDBOX', ['auto', 'none']);
  readonly poolMemoryMib = optionalWhole('BERTHAGE_POOL_MEMORY_MIB', 64);
  readonly scratchMib = whole('BERTHAGE_SCRATCH_MIB', 4096, 16);
  readonly parkAfterMs = whole('BERTHAGE_PARK_AFTER_MS', 240_000);
  private readonly onShutdown = choice('BERTHAGE_ON_SHUTDOWN', ['auto', 'drain']);
  readonly firstWorkerUid = whole('BERTHAGE_FIRST_WORKER_UID', 2_000_000, 1000);
  readonly maxWorkerProcesses = whole('BERTHAGE_MAX_WORKER_PROCESSES', 1024, 32);

  readonly leaseMs = timerMs('BERTHAGE_LEASE_MS', 15_000, 1000);
  readonly sweepEveryMs = timerMs('BERTHAGE_SWEEP_EVERY_MS', 3000, 100);
  readonly loopStallMs = timerMs('BERTHAGE_LOOP_STALL_MS', 30_000, 1000);
  readonly readyTimeoutMs = whole('BERTHAGE_READY_TIMEOUT_MS', 60_000);
  readonly scaleDownAfterMs = whole('BERTHAGE_SCALE_DOWN_AFTER_MS', 60_000);
  readonly shrinkAfterMs = timerMs('BERTHAGE_SHRINK_AFTER_MS', 20_000, 1000);
  readonly placeWaitMs = whole('BERTHAGE_PLACE_WAIT_MS', 10_000);
  readonly rolloutWaitMs = whole('BERTHAGE_ROLLOUT_WAIT_MS', 3_600_000);
  readonly cancelGraceMs = whole('BERTHAGE_CANCEL_GRACE_MS', 5000);
  readonly holdMs = whole('BERTHAGE_HOLD_MS', 7 * 86_400_000);
  readonly oldCodeMs = whole('BERTHAGE_OLD_CODE_MS', 86_400_000);

  readonly installMemoryMib = whole('BERTHAGE_INSTALL_MEMORY_MIB', 2048, 64);
  readonly installTimeoutMs = timerMs('BERTHAGE_INSTALL_TIMEOUT_MS', 600_000);
  readonly allowedInternalAddresses = addresses('BERTHAGE_ALLOW_INTERNAL_ADDRESSES');
  readonly webhookTimeoutMs = timerMs('BERTHAGE_WEBHOOK_TIMEOUT_MS', 15_000);
  readonly webhookRetryMs = whole('BERTHAGE_WEBHOOK_RETRY_MS', 5000);

  readonly maxPayloadBytes = whole('BERTHAGE_MAX_PAYLOAD_BYTES', 4 * MIB, 1024);
  readonly maxPayloadDepth = whole('BERTHAGE_MAX_PAYLOAD_DEPTH', 200);
  readonly maxJournalBytes = whole('BERTHAGE_MAX_JOURNAL_BYTES', 512 * MIB);
  readonly maxJournalSteps = whole('BERTHAGE_MAX_JOURNAL_STEPS', 50_000);
  /** A place in a run's live output is stored as a 32-bit number. */
  readonly maxLiveOutputBytes = Math.min(whole('BERTHAGE_MAX_LIVE_OUTPUT_BYTES', 16 * MIB), 1024 * MIB);
  readonly maxChildRuns = whole('BERTHAGE_MAX_CHILD_RUNS', 25_000);
  readonly maxChildDepth = whole('BERTHAGE_MAX_CHILD_DEPTH', 10);
  readonly maxArtifactBytes = whole('BERTHAGE_MAX_ARTIFACT_BYTES', 256 * MIB);
  readonly maxUnpackedBytes = whole('BERTHAGE_MAX_UNPACKED_BYTES', 1024 * MIB);
  readonly maxArtifactFiles = whole('BERTHAGE_MAX_ARTIFACT_FILES', 100_000);
  readonly maxStoredArtifactBytes = whole('BERTHAGE_MAX_STORED_ARTIFACT_BYTES', 256 * 1024 * MIB);
  readonly maxStoredRunBytes = whole('BERTHAGE_MAX_STORED_RUN_BYTES', 1024 * 1024 * MIB);
  readonly maxEnvironments = whole('BERTHAGE_MAX_ENVIRONMENTS', 100, 3);
  readonly maxReplicas = whole('BERTHAGE_MAX_REPLICAS', 100);
  readonly maxConcurrency = whole('BERTHAGE_MAX_CONCURRENCY', 1000);
  readonly maxMemoryRatio = optionalRatio('BERTHAGE_MAX_MEMORY_RATIO');
  readonly maxQueuedRuns = whole('BERTHAGE_MAX_QUEUED_RUNS', 1_000_000);
  readonly maxLogLines = whole('BERTHAGE_MAX_LOG_LINES', 50_000);

  readonly rollUpEveryMs = timerMs('BERTHAGE_ROLL_UP_EVERY_MS', 5000, 100);
  readonly keepMs = {
    runs: days('BERTHAGE_RUN_KEEP_DAYS', 30),
    runAudit: days('BERTHAGE_RUN_AUDIT_KEEP_DAYS', 30),
    audit: days('BERTHAGE_AUDIT_KEEP_DAYS', 400, 30),
    logs: days('BERTHAGE_LOG_KEEP_DAYS', 30),
    samples: days('BERTHAGE_SAMPLE_KEEP_DAYS', 1),
    usage: days('BERTHAGE_USAGE_KEEP_DAYS', 400),
    history: days('BERTHAGE_HISTORY_KEEP_DAYS', 31),
    deployments: days('BERTHAGE_DEPLOYMENT_KEEP_DAYS', 90),
    artifacts: days('BERTHAGE_ARTIFACT_KEEP_DAYS', 7),
    deliveries: days('BERTHAGE_DELIVERY_KEEP_DAYS', 7),
  };

  constructor(readonly server: ServerOptions) {
    if (server.role !== 'all' && (this.databaseUrl === undefined || this.redisUrl === undefined)) {
      refuse(`--role ${server.role} needs DATABASE_URL and REDIS_URL, which the two roles share.`, null);
    }
    if (
      server.role !== 'api' &&
      this.workerApiUrl === undefined &&
      (server.role === 'controller' || this.runtime !== 'process')
    ) {
      const who = server.role === 'controller' ? '--role controller' : `BERTHAGE_RUNTIME=${this.runtime}`;
      refuse(`${who} needs BERTHAGE_WORKER_API_URL: the address at which workers reach the api role.`, null);
    }
    throwIfRefused();
  }

  /** With the embedded database, nobody would be left to serve the workers. */
  get drainsOnShutdown(): boolean {
    return this.isEmbedded || this.onShutdown === 'drain';
  }

  get isEmbedded(): boolean {
    return this.databaseUrl === undefined;
  }
}
