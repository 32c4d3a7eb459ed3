# shellcheck shell=bash disable=SC2154 # variables come from lib and busybox
# A stand-in for a CoreOS discovery ISO: the same embed area, the real Ignition
# and systemd, and a system that install-to-disk writes to the worker's disk.

# shellcheck source=/dev/null
source "$guests/busybox/parts.sh"

live_packages=(
  dash ignition systemd libsystemd-shared libacl1 libapparmor1 libblkid1 libcap2 libgcrypt20
  libgpg-error0 libip4tc2 libkmod2 liblz4-1 liblzma5 libmount1 libseccomp2 libssl3 libzstd1
)

allow_core_sudo() {
  echo 'core ALL=(ALL) NOPASSWD: ALL' | install -m 440 /dev/stdin "$1/etc/sudoers.d/core"
}

make_installed_system() {
  unpack_kernel cloud-kernel linux-image-cloud-amd64
  make_busybox_root installed packages cloud-kernel
  copy_files live/installed installed
  echo 'core:x:1000:1000::/home/core:/bin/sh' >>installed/etc/passwd
  echo 'core:*:19000:0:99999:7:::' >>installed/etc/shadow
  echo 'core:x:1000:' >>installed/etc/group
  install -d -m 700 -o 1000 -g 1000 installed/home/core{,/.ssh}
  install -m 600 -o 1000 -g 1000 /dev/null installed/home/core/.ssh/authorized_keys
  allow_core_sudo installed
  make_disk installed.raw 64 installed packages cloud-kernel
  gzip --fast <installed.raw >iso/images/installed.raw.gz
}

add_systemd() {
  local units=root/lib/systemd/system command unit
  copy_programs packages root /lib/systemd/systemd{,-journald,-shutdown} /bin/{systemctl,journalctl} /usr/bin/systemd-run
  for command in halt poweroff reboot; do ln -sf /bin/systemctl "root/sbin/$command"; done
  mkdir -p "$units"/{multi-user,sysinit}.target.wants root/etc/systemd/system
  cp -P packages/lib/systemd/system/{*.target,systemd-{halt,poweroff,reboot,journald}.service,systemd-journald{,-dev-log}.socket} "$units"
  ln -sf multi-user.target "$units/default.target"
  ln -s ../systemd-journald.service "$units/sysinit.target.wants"
  copy_files live/root root
  for unit in "$units"/live-*.service; do ln -s "../${unit##*/}" "$units/multi-user.target.wants"; done
}

make_live_root() {
  guest_modules+=(virtio_pci virtio_blk ext4 crc32c_generic)
  make_busybox_root root packages kernel
  # busybox's shell would run its own reboot and poweroff, which systemd misreads.
  copy_programs packages root /bin/dash
  ln -sf dash root/bin/sh
  add_systemd
  allow_core_sudo root
  tar -C root --numeric-owner -cf iso/images/root.tar .
  cp packages/usr/lib/dracut/modules.d/30ignition/ignition iso/images
}

make_embed_area() {
  install -D -m 644 "$guests/live/config.ign" embed/config.ign
  echo config.ign | cpio --quiet --directory=embed --create --format=newc |
    xz --check=crc32 --lzma2=dict=1MiB >iso/images/ignition.img
  truncate -s 256K iso/images/ignition.img
  echo '{"file": "images/ignition.img"}' >iso/coreos/igninfo.json
}

build_guest() {
  mkdir -p iso/{coreos,images,isolinux}
  unpack packages "${busybox_packages[@]}" "${live_packages[@]}"
  unpack_kernel kernel linux-image-amd64 # the cloud kernel has no AHCI
  make_installed_system
  make_live_root
  make_embed_area

  cp kernel/boot/vmlinuz-* iso/images/vmlinuz
  make_initramfs iso/images/initrd.img packages kernel live/initramfs-init ahci sr_mod isofs qemu_fw_cfg
  cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 iso/isolinux
  printf '%s\n' "default live" "label live" "linux /images/vmlinuz" \
    "initrd /images/initrd.img,/images/ignition.img" "append console=ttyS0 $quick_boot" >iso/isolinux/isolinux.cfg
  xorriso -report_about SORRY -as mkisofs -quiet -r -J -V virtspace-live -o image \
    -b isolinux/isolinux.bin -c isolinux/boot.cat -no-emul-boot -boot-load-size 4 -boot-info-table iso 2>xorriso.log ||
    fail "xorriso: $(<xorriso.log)"
}
