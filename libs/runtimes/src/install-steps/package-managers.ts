/**
 * Stands in for pnpm or Yarn, by the name under which it is called. It fetches the version that `packageManager` names, or one
 * that reads the lockfile, from the registry that the project's `.npmrc` names.
 */
const STAND_IN = `#!/bin/sh
set -e
name=\${0##*/}
prefix=$0-package
if [ ! -e "$prefix/node_modules/.bin/$name" ]; then (
  cd "$BERTHAGE_APP"
  version=$(sed -n 's/.*"packageManager" *: *"'$name'@\\([0-9][^+"]*\\).*/\\1/p' package.json 2> /dev/null || true)
  case $name:$version:$(head -n 1 pnpm-lock.yaml 2> /dev/null || true) in
    yarn::*) package=yarn@1 ;;
    yarn:[2-9]*) package=@yarnpkg/cli-dist@$version ;;
    pnpm::*[\\ \\']5.*) package=pnpm@7 ;;
    pnpm::*[\\ \\']6.*) package=pnpm@8 ;;
    pnpm::---*) package=pnpm@latest ;;
    pnpm::*) package=pnpm@10 ;;
    *) package=$name@$version ;;
  esac
  echo "berthage: the server has no $name, so npm fetches $package"
  mkdir -p "$prefix"
  if [ -f .npmrc ]; then cp .npmrc "$prefix"; fi
  cd "$prefix"
  npm install --prefix . --no-save --loglevel=error "$package"
) >&2; fi
exec "$prefix/node_modules/.bin/$name" "$@"`;

/** Sets `$managers` to a folder for the end of the install's PATH. What the stand-ins fetch is not stored. */
export const OFFER_PACKAGE_MANAGERS = `
  managers=$TMPDIR/berthage-managers
  export BERTHAGE_APP="$app"
  mkdir "$managers"
  cat > "$managers/pnpm" <<'END'
${STAND_IN}
END
  chmod +x "$managers/pnpm"
  ln -s pnpm "$managers/yarn"`;
