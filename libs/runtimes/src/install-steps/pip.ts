/** Stands in for the module `pip`. It fetches the newest pip for this Python from the package index, and runs that. */
const STAND_IN = String.raw`
import base64, hashlib, html, io, os, re, runpy, sys, urllib.parse, urllib.request, zipfile

here = os.path.dirname(os.path.abspath(__file__))
package = here + "-package"
index = urllib.parse.urlsplit(os.environ.get("PIP_INDEX_URL") or "https://pypi.org/simple")
login, _, host = index.netloc.rpartition("@")
page = "%s://%s%s/pip/" % (index.scheme, host, index.path.rstrip("/"))


def get(url):
    request = urllib.request.Request(url, headers={"Accept": "text/html, */*;q=0.1"})
    if login and urllib.parse.urlsplit(url).netloc == host:
        pair = urllib.parse.unquote(login if ":" in login else login + ":")
        request.add_unredirected_header("Authorization", "Basic " + base64.b64encode(pair.encode()).decode())
    with urllib.request.urlopen(request, timeout=60) as answer:
        return answer.read()


def numbers(version):
    return tuple(map(int, version.split(".")))


def wheels():
    for link in re.findall(r"""<a\s(?:"[^"]*"|[^">])*>""", get(page).decode()):
        wheel = re.search(r'href="([^"]*\bpip-(\d+(?:\.\d+)*)-py3-none-any\.whl[^"]*)"', link)
        needs = re.search(r'requires-python="[^"]*?>=\s*(\d+(?:\.\d+)*)', html.unescape(link))
        if wheel and not re.search(r'data-yanked(?!="false")', link) and (not needs or numbers(needs[1]) <= sys.version_info[:3]):
            yield numbers(wheel[2]), urllib.parse.urljoin(page, html.unescape(wheel[1]))


def fetch():
    offered = list(wheels())
    if not offered:
        raise ValueError("it lists no pip for this Python")
    url, digest = urllib.parse.urldefrag(max(offered)[1])
    wheel = get(url)
    if digest.startswith("sha256=") and digest != "sha256=" + hashlib.sha256(wheel).hexdigest():
        raise ValueError("its file does not have the checksum that it lists")
    zipfile.ZipFile(io.BytesIO(wheel)).extractall(package)


if not os.path.isdir(package):
    print("berthage: the image has no pip, so it is fetched from " + page, file=sys.stderr)
    try:
        fetch()
    except Exception as error:
        sys.exit("berthage: pip could not be fetched: %s" % error)
sys.path[:] = [package] + [folder for folder in sys.path if folder != here]
if __name__ == "__main__":
    runpy.run_module("pip", run_name="__main__", alter_sys=True)
else:
    del sys.modules["pip"]
    __import__("pip")`;

/** For an image whose Python has no pip, as Node's official images have none. What the stand-in fetches is not stored. */
export const OFFER_PIP = `
  if command -v python3 > /dev/null && ! python3 -c 'import pip' 2> /dev/null; then
    pip=$HOME/.tmp/berthage-pip
    mkdir -p "$pip" "$pip-bin"
    cat > "$pip/pip.py" <<'END'
${STAND_IN}
END
    printf '#!/bin/sh\\nexec python3 -m pip "$@"\\n' > "$pip-bin/pip"
    chmod +x "$pip-bin/pip"
    ln -s pip "$pip-bin/pip3"
    export PYTHONPATH="$PYTHONPATH:$pip" PATH="$PATH:$pip-bin"
  fi`;
