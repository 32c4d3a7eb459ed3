# shellcheck shell=bash
# The Debian guest with random addresses, which every start of a program pays for under emulation.

build_guest() {
  quick_boot=${quick_boot/ norandmaps/}
  # Publishers' images leave audit on. Without it, each login runs modprobe four times to look for it.
  quick_boot=${quick_boot/ audit=0/}
  derive_guest debian /initrd
}
