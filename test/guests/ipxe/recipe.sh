# shellcheck shell=bash
# No guest, but Debian's iPXE for UEFI. Installing its package would change this machine's boot menu.

build_guest() {
  unpack packages ipxe
  cp packages/boot/ipxe.efi image
}
