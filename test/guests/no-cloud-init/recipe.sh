# shellcheck shell=bash
# The tiny guest, ignoring its seed and waiting at a login prompt.

build_guest() { derive_guest tiny /initrd noseed; }
