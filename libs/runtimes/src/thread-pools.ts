import { cpuLimitOf, type Size } from '@berthage/contracts';

/** Left unset, these libraries follow `OMP_NUM_THREADS`, so a secret of that name sets them all. */
const OPENMP_FOLLOWERS = [
  'OMP_NUM_THREADS',
  'OPENBLAS_NUM_THREADS',
  'MKL_NUM_THREADS',
  'BLIS_NUM_THREADS',
  'NUMEXPR_NUM_THREADS',
];
const OTHERS = [
  'VECLIB_MAXIMUM_THREADS',
  'RAYON_NUM_THREADS',
  'POLARS_MAX_THREADS',
  'LOKY_MAX_CPU_COUNT',
  'GOMAXPROCS',
  'PYTHON_CPU_COUNT',
];

/**
 * Libraries start a thread or a process for each of the host's cores, however little CPU the worker may use, and each
 * one takes memory. These variables give them the size's limit. Apply the secrets after them.
 */
export function threadPoolVariables(size: Size, secrets: Record<string, string> = {}): Record<string, string> {
  const cpus = String(Math.ceil(cpuLimitOf(size) / 1000));
  const names = 'OMP_NUM_THREADS' in secrets ? OTHERS : [...OPENMP_FOLLOWERS, ...OTHERS];
  return Object.fromEntries(names.map((name) => [name, cpus]));
}
