#!/usr/bin/env bash
# Adds Node, the kubelet, Compose and the images to the system in FOLDER, and makes its disk. No image is pulled.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
cd "$1"

# add_programs ROOT PROGRAM...: copies them, with the libraries that they load.
add_programs() {
  local root=$1 && shift
  { printf '%s\n' "$@" && ldd "$@" 2>/dev/null | grep -o '\s/[^ ]*'; } | xargs cp -L --parents -t "$root"
}

with_busybox() {
  mkdir -p "$1"/{bin,etc,tmp} && chmod 1777 "$1/tmp"
  cp /bin/busybox "$1/bin/"
  for name in $(busybox --list | grep -vx busybox); do ln -s busybox "$1/bin/$name"; done
  mkdir -p "$1/usr/bin" && ln -s /bin/busybox "$1/usr/bin/env"
}

# image NAME CONFIG: packs images/NAME as `docker save` would.
image() {
  local out=images/$1.out
  mkdir "$out"
  tar -cf "$out/layer.tar" -C "images/$1" .
  printf '{"architecture":"amd64","os":"linux","config":%s,"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' \
    "$2" "$(sha256sum <"$out/layer.tar" | cut -c1-64)" >"$out/config.json"
  printf '[{"Config":"config.json","RepoTags":["localhost/%s:test"],"Layers":["layer.tar"]}]' "$1" >"$out/manifest.json"
  tar -cf "root/opt/$1.tar" -C "$out" manifest.json config.json layer.tar
}

rm -rf images
with_busybox images/pause
image pause '{"Cmd":["/bin/sh","-c","trap exit TERM;while :;do sleep 999 &wait;done"]}'

node=$(node -p process.execPath)
with_busybox images/node
add_programs images/node "$node"
ln -s "$node" images/node/bin/node
image node '{"Env":["PATH=/bin"],"Cmd":["sh","-c","echo from its own entrypoint; exit 7"]}'

# PostgreSQL and Redis in one image, which takes the variables and commands that the official two do.
with_busybox images/services
postgres=$(echo root/usr/lib/postgresql/*)
tar -c -C root --exclude=bitcode --exclude='llvmjit*' usr/lib/postgresql usr/share/postgresql usr/share/zoneinfo usr/bin/redis-{server,cli,check-rdb} |
  tar -x -C images/services
chroot root ldd "${postgres#root}"/bin/{postgres,initdb,pg_isready} /usr/bin/redis-{server,cli} | grep -o '\s/[^ ]*' | tr -d ' \t' | sort -u |
  while read -r library; do
    mkdir -p "images/services${library%/*}" && chroot root cat "$library" >"images/services$library" && chmod +x "images/services$library"
  done
echo 'postgres:x:999:999::/tmp:/bin/sh' >images/services/etc/passwd
install -d -o 999 -g 999 -m 700 images/services/var/lib/postgresql/data
install "$here/start-postgres.sh" images/services/bin/start-postgres
image services "{\"User\":\"999\",\"Env\":[\"PATH=/bin:/usr/bin:${postgres#root}/bin\",\"PGDATA=/var/lib/postgresql/data\"],\"Cmd\":[\"start-postgres\"]}"

install "$node" conda/bin/{kubelet,docker-compose} root/usr/local/bin/
cp -R "$here/etc" root/

# Unpacked here, in a second, which would take the guest a minute. It starts no container.
rm -rf root/var/lib/containerd
unshare --mount --net --pid --fork sh -c 'mount --bind root root && exec chroot root sh -ec "$0"' '
  mount -t proc proc /proc && mount -t tmpfs run /run
  containerd --log-level error &
  until [ -S /run/containerd/containerd.sock ]; do kill -0 $! && sleep 0.1 || exit 1; done
  for image in pause node; do ctr -n k8s.io images import /opt/$image.tar; done
  kill $! && wait'

rm -f root/etc/systemd/system/{multi-user,sockets,timers,getty}.target.wants/* root/etc/resolv.conf
ln -s ../test-shell.service root/etc/systemd/system/multi-user.target.wants/
echo 'nameserver 127.0.0.1' >root/etc/resolv.conf
echo '127.0.0.1 localhost' >root/etc/hosts
echo localhost >root/etc/hostname
echo 0123456789abcdef0123456789abcdef >root/etc/machine-id
mke2fs -q -F -t ext4 -O ^has_journal -d root system.img 16G
