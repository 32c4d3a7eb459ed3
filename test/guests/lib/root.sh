# shellcheck shell=bash disable=SC2154 # test/guests/build sets guests
# Picks files for a guest's root out of unpacked packages.

# copy_programs FROM ROOT PATH...: copies each with the libraries it loads.
copy_programs() {
  local from=$1 root=$2 path library found loader
  shift 2
  for path; do
    [[ ! -f $root$path || -L $root$path ]] || continue
    mkdir -p "$root${path%/*}"
    cp --preserve=mode --remove-destination "$from$path" "$root$path"
    for library in $(readelf --dynamic "$from$path" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p'); do
      found=$(find "$from"/{,usr/}lib/*-linux-gnu "$from/usr/libexec" -name "$library" -print -quit 2>/dev/null) || true
      [[ -n $found ]] || fail "$path needs $library, which no unpacked package has"
      copy_programs "$from" "$root" "${found#"$from"}"
    done
    loader=$(readelf --program-headers "$from$path" | sed -n 's/.*interpreter: \(.*\)\]/\1/p')
    if [[ -n $loader && ! -e $root$loader ]]; then
      install -D "$from"/lib/*-linux-gnu/"${loader##*/}" "$root$loader"
    fi
  done
}

# copy_modules KERNEL ROOT NAME...: copies each with the modules it depends on.
copy_modules() {
  local kernel=$1 root=$2 version name file
  shift 2
  version=$(ls "$kernel/lib/modules")
  local from=$kernel/lib/modules/$version to=$root/lib/modules/$version
  mkdir -p "$to"
  while (($# > 0)); do
    name=${1//[-_]/[-_]}
    shift
    file=$(find "$from" -name "$name.ko")
    if [[ -z $file ]]; then
      grep -q "/$name.ko" "$from/modules.builtin" || fail "kernel $version has no module $name"
    elif [[ ! -f $to/${file##*/} ]]; then
      cp "$file" "$to"
      # shellcheck disable=SC2046 # one word per module
      set -- "$@" $(modinfo --field depends "$file" | tr , ' ')
    fi
  done
  cp "$from"/modules.{builtin,builtin.modinfo,order} "$to"
  depmod --basedir "$root" "$version"
  rm "$to"/modules.{*.bin,builtin.modinfo,order,symbols} # busybox reads none of these
}

# copy_files FOLDER ROOT: lays a recipe's files over ROOT, with modes that do
# not depend on how the repository was checked out.
copy_files() {
  tar -C "$guests/$1" --owner=0 --group=0 --mode='u=rwX,go=rX' -c . | tar -C "$2" --keep-directory-symlink -x
}

# make_initramfs OUT PACKAGES KERNEL INIT MODULE...: left uncompressed, since
# an emulated CPU reads faster than it inflates.
make_initramfs() {
  local out=$1 packages=$2 kernel=$3 init=$4 dir
  shift 4
  dir=$(mktemp -d initramfs.XXXXXX)
  chmod 755 "$dir"
  mkdir "$dir"/{bin,dev,proc,sys,sysroot}
  cp "$packages/bin/busybox" "$dir/bin"
  ln -s busybox "$dir/bin/sh"
  install "$guests/$init" "$dir/init"
  copy_modules "$kernel" "$dir" "$@"
  (cd "$dir" && find . | cpio --quiet --create --format=newc) >"$out"
}
