# shellcheck shell=bash disable=SC2154 # test/guests/build sets cache and guests
# Debian's packages, through an apt state that all guests share and that leaves
# the machine's own alone. Recipes may set arch.

suite=bookworm
arch=amd64
keyring=/usr/share/keyrings/debian-archive-keyring.gpg

# The Debian mirror that this machine uses or, on Ubuntu, mmdebstrap's default.
debian_mirror() {
  local mirror
  # shellcheck disable=SC2016 # apt expands this
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
  if [[ -z $mirror ]]; then
    # shellcheck disable=SC2016 # the hook's shell expands this
    mmdebstrap --variant=custom --setup-hook='cp "$1/etc/apt/sources.list" default.list; false' \
      "$suite" /dev/null </dev/null &>/dev/null || true
    mirror=$(grep -oE -m1 'https?://[^ ]+' default.list)
  fi
  echo "$mirror"
}

apt_dir() { echo "$cache/apt-$suite-$arch"; }

guest_apt() { APT_CONFIG=$(apt_dir)/apt.conf apt-get -qq "$@"; }

update_package_lists() {
  local dir mirror
  dir=$(apt_dir)
  mirror=$(debian_mirror)
  mkdir -p "$dir"/{etc/apt/{apt.conf.d,preferences.d},var/lib/apt/lists/partial,var/cache/apt/archives/partial}
  echo "deb [signed-by=$keyring] $mirror $suite main" >"$dir/etc/apt/sources.list"
  : >"$dir/status"
  # The machine's proxy and retry settings apply; they may hold a password.
  install -m 600 /dev/null "$dir/etc/apt/apt.conf.d/machine"
  apt-config dump Acquire | grep -E '^Acquire::(https?::|Check-|Retries|Force)' \
    >>"$dir/etc/apt/apt.conf.d/machine" || true
  cat >"$dir/apt.conf" <<CONF
Dir "$dir";
Dir::State::status "$dir/status";
APT::Architecture "$arch";
APT::Architectures "$arch";
APT::Install-Recommends "false";
APT::Sandbox::User "root";
Acquire::Languages "none";
CONF
  guest_apt update --error-on=any
  touch "$dir/updated"
}

# with_packages COMMAND...: runs COMMAND alone on the apt state. The lists are
# renewed only when it fails, so that cached packages need no network.
with_packages() (
  mkdir -p "$(apt_dir)"
  exec 8>"$(apt_dir)/lock"
  flock 8
  if [[ -f $(apt_dir)/updated ]] && "$@" 2>/dev/null; then return; fi
  [[ -z ${VIRTSPACE_LAB:-} ]] || fail "the lab has no route to Debian's packages; build this guest outside it first"
  update_package_lists
  "$@"
)

# download PACKAGE...: prints the files of just these packages.
download() {
  local dir files
  dir=$(apt_dir)/var/cache/apt/archives
  files=$(guest_apt download --print-uris "$@" | cut -d ' ' -f 2) || return
  # Asked in the cache folder, apt skips what is there and intact.
  (cd "$dir" && guest_apt download "$@" >&2) || return
  (cd "$dir" && xargs realpath <<<"$files")
}

# unpack DIR PACKAGE...: extracts packages without running any of their code.
unpack() {
  local dir=$1 files
  shift
  files=$(with_packages download "$@")
  mkdir -p "$dir"
  xargs -d '\n' -I '{}' dpkg-deb --extract '{}' "$dir" <<<"$files"
}

kernel_package() {
  APT_CONFIG=$(apt_dir)/apt.conf apt-cache depends "$1" | grep -oE 'linux-image-[0-9][^ ]+'
}

# unpack_kernel DIR METAPACKAGE
unpack_kernel() {
  local package
  package=$(with_packages kernel_package "$2")
  unpack "$1" "$package"
}
