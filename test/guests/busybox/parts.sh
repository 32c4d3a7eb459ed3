# shellcheck shell=bash
# The small system that the tiny and live guests start from: busybox, dropbear,
# sudo and useradd. Debian's busybox is built without adduser.

# shellcheck disable=SC2034 # for the recipes
busybox_packages=(
  busybox-static dropbear-bin openssh-client openssh-sftp-server passwd sudo libpam-modules
  libaudit1 libbz2-1.0 libc6 libcap-ng0 libcrypt1 libgmp10 libpam0g libpcre2-8-0 libselinux1
  libsemanage2 libsepol2 libtomcrypt1 libtommath1 zlib1g
)

guest_modules=(virtio_net virtio_console virtio_rng virtio_balloon virtiofs isofs 8021q button evdev)

# link_applets ROOT: the list comes from the amd64 build, which runs here.
link_applets() {
  local applet
  arch=amd64 unpack applets busybox-static
  for applet in $(applets/bin/busybox --list-full); do
    [[ $applet != */* || -e $1/$applet ]] || ln -s /bin/busybox "$1/$applet"
  done
}

# make_busybox_root ROOT PACKAGES KERNEL
make_busybox_root() {
  local root=$1 packages=$2 kernel=$3 pam
  mkdir -p "$root"/{bin,sbin,dev,proc,sys,run,home,mnt,opt,usr/{bin,sbin,lib,local/bin},var/{lib,log}}
  mkdir -p "$root"/etc/{dropbear,profile.d,skel,sudoers.d}
  install -d -m 1777 "$root/tmp" "$root/var/tmp"
  install -d -m 700 "$root/root"
  ln -s /run "$root/var/run"
  ln -s /run/resolv.conf "$root/etc/resolv.conf"
  ln -s /proc/mounts "$root/etc/mtab"
  ln -s openssh/sftp-server "$root/usr/lib/sftp-server"

  pam=$(cd "$packages" && echo lib/*/security)
  copy_programs "$packages" "$root" /bin/busybox /usr/sbin/dropbear /usr/bin/{dropbearkey,scp,sudo} \
    /usr/lib/openssh/sftp-server /usr/libexec/sudo/sudoers.so "/$pam"/pam_{permit,deny}.so \
    /usr/sbin/{useradd,usermod,groupadd}
  link_applets "$root"
  copy_modules "$kernel" "$root" "${guest_modules[@]}"
  copy_files busybox/root "$root"
  chmod u+s "$root/bin/busybox" # for ping; other applets drop the privilege
  chmod 600 "$root/etc/shadow"
  chmod 440 "$root/etc/sudoers"
}
