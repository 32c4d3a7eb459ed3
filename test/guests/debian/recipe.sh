# shellcheck shell=bash disable=SC2154 # variables come from lib
# Debian with systemd, OpenSSH and the real cloud-init, for BIOS and UEFI.

debian_packages=(
  systemd-sysv udev dbus kmod cloud-init cloud-guest-utils openssh-server sudo python3
  ifupdown isc-dhcp-client vlan resolvconf iproute2 iputils-ping curl e2fsprogs fdisk procps
)

download_with_dependencies() { guest_apt install --download-only '?essential' apt "$@" >&2; }

bootstrap() {
  local apt
  apt=$(apt_dir)
  with_packages download_with_dependencies "${debian_packages[@]}"
  # mmdebstrap is handed the shared lists and packages, and so downloads nothing.
  mmdebstrap --quiet --mode=root --variant=apt --architectures="$arch" --include="${debian_packages[*]}" \
    --skip=update --skip=essential/unlink --aptopt='APT::Sandbox::User "root"' \
    --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/'{doc,info,locale,man}'/*' \
    --setup-hook="mkdir -p root/var/lib/apt/lists root/var/cache/apt/archives" \
    --setup-hook="cp '$apt'/var/lib/apt/lists/*_* root/var/lib/apt/lists" \
    --setup-hook="cp --link '$apt'/var/cache/apt/archives/*.deb root/var/cache/apt/archives" \
    "$suite" root "$apt/etc/apt/sources.list"
}

build_guest() {
  unpack packages busybox-static
  unpack_kernel kernel "linux-image-cloud-$arch"
  bootstrap
  # The small initramfs of lib/disk.sh replaces initramfs-tools, which is slow
  # to install and to boot.
  cp -a kernel/lib/modules root/lib/
  depmod --basedir root "$(ls kernel/lib/modules)"

  copy_files debian/root root
  rm -f root/etc/{hostname,ssh/ssh_host_*,resolvconf/resolv.conf.d/{original,tail}}
  rm -f root/etc/{apt/apt.conf.d,dpkg/dpkg.cfg.d}/99mmdebstrap
  ln -sf /run/resolvconf/resolv.conf root/etc/resolv.conf
  : >root/etc/machine-id
  # The guest has no mirror to refresh from, and no idle disk to trim.
  rm -f root/etc/systemd/system/timers.target.wants/*
  # It runs at idle priority, and cloud-init's last stage would wait for it.
  rm root/etc/systemd/system/multi-user.target.wants/e2scrub_reap.service

  make_disk disk 2048 root packages kernel
  add_uefi_loader disk
  qemu-img convert -O qcow2 disk image
}
