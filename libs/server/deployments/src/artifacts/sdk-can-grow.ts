import { GROWTH_MARKER } from '@berthage/contracts';

/** Matches a file that each SDK has had from its first release, and captures the SDK's folder. */
const SDK_FILE = /^((?:.*\/)?node_modules\/@berthage\/sdk)\/package\.json$|^((?:.*\/)?berthage)\/_serve\.py$/;

/** Whether these files hold an SDK, and every copy of one can grow. Only a worker can say which copy its code loads. */
export function sdkCanGrow(paths: readonly string[]): boolean {
  const folders = paths.flatMap((path) => {
    const match = SDK_FILE.exec(path);
    return match?.[1] ?? match?.[2] ?? [];
  });
  const markers = new Set(paths.filter((path) => path.endsWith(GROWTH_MARKER)));
  return folders.length > 0 && folders.every((folder) => markers.has(`${folder}/${GROWTH_MARKER}`));
}
