import { KEPT } from './home';

/** Holds the path of the virtual environment that belongs to the project's lockfile. */
const PROJECT_ENVIRONMENT = '.berthage/venv-path';

/**
 * Python's installers write the folder's absolute path into an environment's scripts, and into the files through which
 * an editable package is found. This rewrites each to find the folder from its own place.
 */
const REWRITE_PATHS = String.raw`
import glob, os, re, sys

environment = os.path.abspath(sys.argv[1])
app, home = os.environ["BERTHAGE_APP"], os.environ["HOME"]
OLD_PATH = "(?:%s|%s)" % (re.escape(home), re.escape(os.path.realpath(home))) + r"""/[^'"\n]*"""


def relative(path, start):
    path = os.path.realpath(os.path.dirname(path)) + "/" + os.path.basename(path)
    top = os.path.realpath(app)
    if not (path + "/").startswith(top + "/"):
        path = os.path.join(top, "${KEPT}", os.path.relpath(path, os.path.realpath(home)))
    return os.path.relpath(path, start)


def rewrite(files, pattern, replacement):
    for file in glob.glob(os.path.join(glob.escape(environment), files)):
        if os.path.islink(file) or not os.path.isfile(file) or os.path.getsize(file) > 2**20:
            continue
        with open(file, encoding="utf-8", errors="surrogateescape", newline="") as reader:
            before = reader.read()
        after = re.sub(pattern, lambda match: replacement(match[1], os.path.dirname(file)), before)
        if after != before:
            with open(file, "w", encoding="utf-8", errors="surrogateescape", newline="") as writer:
                writer.write(after)


# The shell runs the second line, and Python takes it for a string. Installers use the same form for a long path.
rewrite(
    "bin/*",
    r"""\A#!(?:/bin/sh\n'''exec' ['"]?)?(%s/python[\d.]*)(?:\n|['"]? "\$0" "\$@"\n' '''\n)""" % OLD_PATH,
    lambda path, here: """#!/bin/sh\n'''exec' "$(dirname "$(realpath "$0")")/%s" "$0" "$@"\n' '''\n""" % relative(path, here),
)
rewrite(
    "bin/activate",
    r"""(?<=VIRTUAL_ENV=)['"]?(%s)['"]?""" % OLD_PATH,
    lambda path, here: '"$BERTHAGE_APP/%s"' % relative(path, os.path.realpath(app)),
)
rewrite("lib/*/site-packages/*.pth", "(?m)^(%s)$" % OLD_PATH, relative)
rewrite(
    "lib/*/site-packages/_*editable*.py",
    "'(%s)'" % OLD_PATH,
    lambda path, here: "__import__('os').path.normpath(__file__ + %r)" % ("/../" + relative(path, here)),
)
`;

/**
 * Runs in the installed folder, once links have been made relative. If uv downloaded a Python, `pyvenv.cfg` names its old
 * place. Without that line, Python follows the environment's link instead.
 */
export const RELOCATE_PYTHON = `
  relocate() {
    "$1" -I -S - "$2" <<'END' || echo "berthage: warning: the scripts in $2 may not work in a worker"
${REWRITE_PATHS}
END
  }
  if [ -d .berthage/python ]; then relocate python3 .berthage/python; fi
  rm -f ${PROJECT_ENVIRONMENT}
  find . -name node_modules -prune -o -name pyvenv.cfg -print | while IFS= read -r config; do
    venv=\${config%/*}
    if [ ! -x "$venv/bin/python" ]; then continue; fi
    grep -vF "home = $HOME/" "$config" > "$TMPDIR/pyvenv.cfg" || true
    cat "$TMPDIR/pyvenv.cfg" > "$config"
    relocate "$venv/bin/python" "$venv"
    for lockfile in uv.lock poetry.lock pdm.lock Pipfile.lock; do
      if [ "\${venv##*/}" = .venv ] && [ -f "$venv/../$lockfile" ]; then
        mkdir -p .berthage
        echo "\${venv#./}" > ${PROJECT_ENVIRONMENT}
      fi
    done
  done`;

/** `uv run` would try to install again, into a folder that is read-only. An `activate` script reads BERTHAGE_APP. */
export const USE_PYTHON_ENVIRONMENT = `
  export BERTHAGE_APP="$PWD"
  if [ -f ${PROJECT_ENVIRONMENT} ]; then
    read -r venv < ${PROJECT_ENVIRONMENT}
    export VIRTUAL_ENV="$PWD/$venv" PATH="$PWD/$venv/bin:$PATH" UV_NO_SYNC=1
  fi`;
