#!/usr/bin/env bash
# Lints, type-checks and tests the Python code on the oldest Python that the SDK supports, and builds its wheel.
set -euo pipefail
cd "$(dirname "$0")/.."
cache="$PWD/node_modules/.cache"
tools="$cache/python"
export PYTHONDONTWRITEBYTECODE=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore

# The SDK needs none of numpy, pydantic and uvloop. They are here for the tests of how it gets on with them.
if [ ! -d "$tools/lib/python3.10/site-packages/uvloop" ]; then
  command -v micromamba >/dev/null || { echo 'This needs micromamba, to fetch Python 3.10, ruff and mypy.' >&2; exit 1; }
  rm -rf "$tools"
  micromamba create --quiet --yes --prefix "$tools" --override-channels --channel conda-forge \
    python=3.10 pip ruff=0.16 mypy=1.20 flit-core=4.0 numpy pydantic uvloop
fi
export PATH="$tools/bin:$PATH"

ruff check
ruff format --check
mypy --strict --cache-dir "$cache/mypy" libs/sdk/python/src examples/incident-agent-python

# The tests run against the installed wheel, so they also show that it is whole.
rm -rf "$cache/wheel"
pip wheel --quiet --no-index --no-build-isolation --wheel-dir "$cache/wheel" libs/sdk/python
pip install --quiet --no-index --target "$cache/wheel/installed" "$cache"/wheel/berthage-*.whl
test -f "$cache/wheel/installed/berthage/py.typed"
PYTHONPATH="$cache/wheel/installed" python -X dev -m unittest discover --start-directory libs/sdk/python/tests
