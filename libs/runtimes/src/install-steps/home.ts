// An install may download a browser or a model into its home folder. Those files are stored with the code, in KEPT, and
// each worker's home folder gets a copy of SKELETON: the same folders, with links in place of the files. So a worker finds
// the files where the install put them, can write beside them, and spends almost none of its scratch disk on them.

export const KEPT = '.berthage/home';
const SKELETON = '.berthage/home-links';
/** A link in the worker's home folder that leads to KEPT. The skeleton's links go through it, since the code's path varies. */
const ANCHOR = '.berthage-home';
/** For each folder in the home folder or in `.cache`. Where there is more, the deepest folders become links themselves. */
const MAX_SKELETON_ENTRIES = 200;

const DOWNLOAD_CACHES = [
  '.npm .pnpm-store .yarn .node-gyp .bun/install .local/share/pnpm .local/share/virtualenv .local/state',
  '.cargo/registry .cargo/git .rustup go/pkg .m2 .gradle .ccache .conda/pkgs Library/pnpm',
  ...['.cache', 'Library/Caches'].flatMap((folder) =>
    'pip pip-tools pipenv pypoetry pdm uv pnpm yarn Yarn node node-gyp typescript go-build ccache huggingface/xet'
      .split(' ')
      .map((name) => `${folder}/${name}`),
  ),
].join(' ');

/** Files such as `.npmrc` and `.netrc` are not listed, because no hidden file at the top of the home folder is kept. */
const CREDENTIALS = [
  '.config .ssh .gnupg .aws .azure .docker .kube .kaggle .pip .pki .huggingface .cargo/credentials*',
  '.cache/huggingface/token .cache/huggingface/stored_tokens .local/share/uv/credentials .local/share/*keyring*',
  'Library/Application?Support/pypoetry Library/Preferences',
].join(' ');

/** The result is shared by all environments, so a file that holds one of the install's secrets is not kept. */
const MOVE_FILES = `
  rm -rf ${KEPT} ${SKELETON}
  mkdir -p ${KEPT}
  for entry in "$HOME"/* "$HOME"/.[!.]*; do
    case $entry in
      "$app" | "$TMPDIR" | "$HOME/node_modules") ;;
      "$HOME"/.*) if [ -d "$entry" ]; then mv "$entry" ${KEPT}; fi ;;
      *) if [ -e "$entry" ]; then mv "$entry" ${KEPT}; fi ;;
    esac
  done
  (
    cd ${KEPT}
    chmod -R u+rwX .
    # A link could lead the removal below into the code.
    for entry in .cache .local .config; do if [ -h $entry ]; then rm $entry; fi; done
    rm -rf ${DOWNLOAD_CACHES} ${CREDENTIALS}
    find . ! -type f ! -type d ! -type l -exec rm -f {} +
    mkdir -p "$TMPDIR"
    for name in $BERTHAGE_INSTALL_SECRETS; do printenv "$name"; done | grep '[^ ].\\{5\\}' > "$TMPDIR/secrets" || true
    if [ -s "$TMPDIR/secrets" ]; then
      LC_ALL=C find . -type f -exec grep -lFf "$TMPDIR/secrets" {} + | while IFS= read -r file; do
        rm "$file"
        echo "berthage: ~/\${file#./} holds a secret, so workers do not get it"
      done
    fi
  )
  if [ -z "$(find ${KEPT} ! -type d | head -n 1)" ]; then rm -rf ${KEPT}; fi`;

/** Sets `$up` to the way from a path such as `./a/b` back to the top, which is `../`. */
const WAY_UP = `
  way_up() {
    up= rest=\${1#./}
    while [ "$rest" != "\${rest#*/}" ]; do up=../$up rest=\${rest#*/}; done
  }`;

/** A link by absolute path, into the code or the home folder, would lead nowhere once they have moved. */
const MAKE_LINKS_RELATIVE = `
  find . -type l -lname "$HOME/*" 2> /dev/null | while IFS= read -r link; do
    target=$(readlink "$link")
    case $target in
      "$app" | "$app"/*) target=.\${target#"$app"} ;;
      *) target=${KEPT}\${target#"$HOME"} ;;
    esac
    way_up "$link"
    ln -sfn "$up$target" "$link" || true
  done`;

/** A small file takes no more room than a link, so it is copied. Libraries expect to write to their lock files and indexes. */
const MAKE_SKELETON = `
  mkdir -p ${SKELETON}/.cache
  (
    cd ${KEPT}
    skeleton=$app/${SKELETON}
    for top in ./* ./.[!.]* ./.cache/* ./.cache/.[!.]*; do
      if [ "$top" = ./.cache ] || [ ! -e "$top" ]; then continue; fi
      depth=0
      while [ $depth -lt 8 ] && [ $(find "$top" -maxdepth $((depth + 1)) | wc -l) -le ${MAX_SKELETON_ENTRIES} ]; do
        find "$top" -mindepth $depth -maxdepth $depth -type d | while IFS= read -r path; do mkdir "$skeleton/$path"; done
        depth=$((depth + 1))
      done
      find "$top" -maxdepth $depth -type f -size -9 ! -perm -100 | while IFS= read -r path; do cp "$path" "$skeleton/$path"; done
      find "$top" -maxdepth $depth | while IFS= read -r path; do
        way_up "$path"
        if [ ! -e "$skeleton/$path" ]; then ln -s "\${up}${ANCHOR}/\${path#./}" "$skeleton/$path"; fi
      done
    done
  )`;

/** Many installs download what their workers never use, so files that do not fit are no reason to fail. */
const DROP_UNLESS_IT_FITS = `
  home_mib=$(($(du -sk ${KEPT} | cut -f 1) / 1024))
  if [ $(du -sk . | cut -f 1) -gt $BERTHAGE_MAX_KIB ] || [ $(find . | wc -l) -gt $BERTHAGE_MAX_FILES ]; then
    rm -rf ${KEPT} ${SKELETON}
    echo "berthage: warning: workers do not get the $home_mib MiB that the install left in its home folder."
    echo "berthage: With those it exceeds $((BERTHAGE_MAX_KIB / 1024)) MiB or $BERTHAGE_MAX_FILES files." \\
      "Remove what they do not need, or have BERTHAGE_MAX_UNPACKED_BYTES or BERTHAGE_MAX_ARTIFACT_FILES raised."
  else
    echo "berthage: workers get the $home_mib MiB that the install left in its home folder"
  fi`;

/**
 * Runs in the installed folder, `$app`, after the install. If it fails, the install still succeeds. The status is read
 * afterwards, since `||` would switch off `set -e` inside the parentheses.
 */
export const KEEP_HOME = `
  set +e
  (
    set -e
    ${WAY_UP}
    ${MOVE_FILES}
    ${MAKE_LINKS_RELATIVE}
    if [ -d ${KEPT} ]; then
      ${MAKE_SKELETON}
      ${DROP_UNLESS_IT_FITS}
    fi
  )
  if [ $? != 0 ]; then
    rm -rf ${KEPT} ${SKELETON}
    echo "berthage: warning: workers do not get what the install left in its home folder, which could not be moved"
  fi
  set -e`;

export const RESTORE_HOME = `
  if [ -d ${SKELETON} ]; then
    ln -s "$PWD/${KEPT}" "$HOME/${ANCHOR}"
    cp -RP ${SKELETON}/. "$HOME"
  fi`;
