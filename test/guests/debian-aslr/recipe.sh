# shellcheck shell=bash
# The Debian guest with random addresses, which every start of a program pays for under emulation.

build_guest() {
  quick_boot=${quick_boot/ norandmaps/}
  derive_guest debian /initrd
}
