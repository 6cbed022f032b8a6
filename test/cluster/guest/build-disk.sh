#!/usr/bin/env bash
# Adds Node, Kubernetes, Compose, the images and the server in APP to the system in FOLDER, and makes its disk.
# The images are made here. Usage: build-disk.sh FOLDER APP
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

# add_libraries ROOT PROGRAM...: copies the libraries that these programs of the guest's system load.
add_libraries() {
  local root=$1 && shift
  chroot root ldd "$@" | grep -o '\s/[^ ]*' | tr -d ' \t' | sort -u | while read -r library; do
    mkdir -p "$root${library%/*}" && chroot root cat "$library" >"$root$library" && chmod +x "$root$library"
  done
}

# image NAME CONFIG [BASE]: packs images/NAME, as a layer on top of images/BASE, as `docker save` would.
image() {
  local layers=(${3:+$3.tar} "$1.tar") files digests
  tar -cf "images/$1.tar" -C "images/$1" .
  files=$(printf '"%s",' "${layers[@]}")
  digests=$(cd images && printf '"sha256:%s",' $(sha256sum "${layers[@]}" | cut -c1-64))
  printf '{"architecture":"amd64","os":"linux","config":%s,"rootfs":{"type":"layers","diff_ids":[%s]}}' \
    "$2" "${digests%,}" >images/config.json
  printf '[{"Config":"config.json","RepoTags":["localhost:5000/%s:test"],"Layers":[%s]}]' "$1" "${files%,}" >images/manifest.json
  tar -cf "root/opt/$1.tar" -C images manifest.json config.json "${layers[@]}"
}

rm -rf images
with_busybox images/pause
image pause '{"Cmd":["/bin/sh","-c","trap exit TERM;while :;do sleep 999 &wait;done"]}'

node=$(node -p process.execPath)
with_busybox images/node
add_programs images/node "$node"
ln -s "$node" images/node/bin/node
image node '{"Env":["PATH=/bin"],"Cmd":["sh","-c","echo from its own entrypoint; exit 7"]}'

# Like the default image, it has Debian's Python and no pip.
mkdir images/python
tar -c -C root --exclude='config-3.*' usr/bin/python3 usr/bin/python3.11 usr/lib/python3.11 | tar -x -C images/python
add_libraries images/python /usr/bin/python3 $(cd root && printf '/%s\n' usr/lib/python3.11/lib-dynload/*.so)
image python '{"Env":["PATH=/bin:/usr/bin"]}' node

# The chart's image has what the Dockerfile's would. Only Compose's is built in the guest, which takes minutes.
rm -rf root/opt/berthage && cp -a "$2" root/opt/berthage
mkdir -p images/berthage/opt root/opt/image && cp -al root/opt/berthage images/berthage/opt/
tar -cf root/opt/image/app.tar -C root/opt/berthage .
image berthage '{"User":"1000:1000","Env":["PATH=/opt/berthage/bin:/bin"],"Entrypoint":["berthage"]}' node

mkdir images/coredns
cp conda/bin/coredns images/coredns/
image coredns '{"Entrypoint":["/coredns"]}'

# PostgreSQL and Redis in one image, which takes the variables and commands that the official two do.
with_busybox images/services
postgres=$(echo root/usr/lib/postgresql/*)
tar -c -C root --exclude=bitcode --exclude='llvmjit*' usr/lib/postgresql usr/share/postgresql usr/share/zoneinfo usr/bin/redis-{server,cli,check-rdb} |
  tar -x -C images/services
add_libraries images/services "${postgres#root}"/bin/{postgres,initdb,pg_isready} /usr/bin/redis-{server,cli}
echo 'postgres:x:999:999::/tmp:/bin/sh' >images/services/etc/passwd
install -d -o 999 -g 999 -m 700 images/services/var/lib/postgresql/data
install "$here/start-service.sh" images/services/bin/start-service
image services "{\"User\":\"999\",\"Env\":[\"PATH=/bin:/usr/bin:${postgres#root}/bin\",\"PGDATA=/var/lib/postgresql/data\"],\"Entrypoint\":[\"start-service\"]}"

install "$node" conda/bin/{kubelet,kube-proxy,docker-compose} root/usr/local/bin/
cp -R "$here/etc" root/
echo '127.0.0.1 localhost' >root/etc/hosts

chroot root htpasswd -Bbn berthage "registry-password" >root/etc/registry-passwords

# Images are pushed and unpacked here, in seconds, which would take the guest minutes. It starts no container.
rm -rf root/var/lib/{containerd,docker-registry}
unshare --mount --net --pid --fork sh -c 'mount --bind root root && exec chroot root sh -ec "$0"' '
  mount -t proc proc /proc && mount -t tmpfs run /run
  ip link set lo up
  docker-registry serve /etc/registry.yml &
  registry=$!
  containerd --log-level error &
  until [ -S /run/containerd/containerd.sock ] && ss -ltn | grep -q :5000; do kill -0 $registry $! && sleep 0.1 || exit 1; done
  for image in pause node berthage coredns; do ctr -n k8s.io images import /opt/$image.tar; done
  for image in node python services; do
    ctr images import --no-unpack /opt/$image.tar
    ctr images push --plain-http localhost:5000/$image:test >/dev/null
    ctr images remove --sync localhost:5000/$image:test
  done
  rm /opt/*.tar
  kill $registry $! && wait'

rm -f root/etc/systemd/system/{multi-user,sockets,timers,getty}.target.wants/* root/etc/resolv.conf
ln -s ../test-shell.service root/etc/systemd/system/multi-user.target.wants/
echo 'nameserver 127.0.0.1' >root/etc/resolv.conf
echo localhost >root/etc/hostname
echo 0123456789abcdef0123456789abcdef >root/etc/machine-id
mke2fs -q -F -t ext4 -O ^has_journal -d root system.img 16G
