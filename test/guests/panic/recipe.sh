# shellcheck shell=bash
# The tiny guest without its initramfs: the kernel finds no root, and panics.

build_guest() { derive_guest tiny "" root=/dev/vda2; }
