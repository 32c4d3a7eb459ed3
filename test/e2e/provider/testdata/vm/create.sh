#!/bin/sh
set -eu
mkdir seed
printf 'instance-id: by-hand\nlocal-hostname: by-hand\n' >seed/meta-data
printf '#cloud-config\n{}\n' >seed/user-data
printf '#cloud-boothook\n%s' "$SCRIPT" >seed/vendor-data
xorriso -as mkisofs -quiet -rock -volid cidata -output "$DIR/seed.iso" seed
cp "$IMAGE" "$DIR/root.qcow2"
printf %s "$XML" | virsh create /dev/stdin
