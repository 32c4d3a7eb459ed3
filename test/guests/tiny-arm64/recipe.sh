# shellcheck shell=bash disable=SC2034,SC2154 # variables are shared with lib
# The tiny guest for arm64, with UEFI only.

arch=arm64
# shellcheck source=/dev/null
source "$guests/tiny/recipe.sh"
