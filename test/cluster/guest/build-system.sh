#!/usr/bin/env bash
# Builds the guest's system in FOLDER: Debian with systemd, Docker and containerd, a kernel, and an initramfs.
set -euo pipefail
cd "$1"

tools=(qemu-system-x86 qemu-utils mmdebstrap busybox-static e2fsprogs)
dpkg --status "${tools[@]}" >/dev/null 2>&1 ||
  { apt-get update -qq && apt-get install -qq --yes --no-install-recommends "${tools[@]}"; }

packages=systemd,systemd-sysv,dbus,kmod,iproute2,iptables,procps,socat,bubblewrap,libstdc++6,docker.io,containernetworking-plugins,postgresql-15,redis-server
packages+=,docker-registry,apache2-utils,python3,python3-pip-whl,python3-wheel-whl
rm -rf root initramfs
mmdebstrap --quiet --variant=essential --include="$packages" --dpkgopt=force-unsafe-io bookworm root

# Unpacked rather than installed, which would bring a slower initramfs of its own.
apt-get download -qq "$(apt-cache depends linux-image-amd64 | awk '/Depends:/ { print $2; exit }')"
dpkg -x linux-image-*.deb kernel
version=$(ls kernel/lib/modules)
mv kernel/boot/vmlinuz-* vmlinuz
mkdir -p root/usr/lib/modules
mv "kernel/lib/modules/$version" root/usr/lib/modules/
rm -rf kernel linux-image-*.deb root/usr/lib/modules/*/kernel/{sound,drivers/{gpu,media,net/{ethernet,wireless}}}
chroot root depmod "$version"

mkdir -p initramfs/{dev,root}
cp /bin/busybox initramfs/
{
  echo '#!/busybox sh'
  chroot root modprobe --set-version "$version" --show-depends --all crc32c_generic virtio_pci virtio_blk virtio_net ext4 |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
    while read -r module; do
      cp "root$module" initramfs/
      echo "/busybox insmod /${module##*/}"
    done
  echo '/busybox mount -t devtmpfs dev /dev && /busybox mount -t ext4 /dev/vda /root'
  echo 'exec /busybox switch_root /root /lib/systemd/systemd'
} >initramfs/init
chmod +x initramfs/init
(cd initramfs && find . | busybox cpio -o -H newc) >initrd
