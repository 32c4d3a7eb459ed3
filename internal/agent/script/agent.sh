#!/bin/sh
# Installs virtspace-agent from the tools disk and starts it. Runs on every
# boot, possibly before users exist; running it twice is harmless.
set -u
umask 022
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
export PATH

run_dir=/run/virtspace
tools_dir=$run_dir/tools.$$

# The host reads the console log to explain a guest that never answers.
fail() {
	echo "virtspace-agent: $*" >&2
	{ echo "virtspace-agent: $*" >/dev/console; } 2>/dev/null
	exit 1
}

find_tools_disk() {
	for block in /sys/block/*; do
		[ -r "$block/serial" ] || continue
		serial=
		read -r serial <"$block/serial"
		tools_disk=/dev/${block##*/}
		[ "$serial" = vs-tools ] && [ -b "$tools_disk" ] && return 0
	done
	return 1
}

wait_for_tools_disk() {
	find_tools_disk && return 0
	for module in virtio_pci virtio_mmio virtio_blk; do
		modprobe "$module" 2>/dev/null
	done
	seconds=0
	until find_tools_disk; do
		[ "$seconds" -lt 30 ] || return 1
		seconds=$((seconds + 1))
		sleep 1
	done
}

mount_tools() {
	mount -t iso9660 -o ro "$tools_disk" "$tools_dir" 2>/dev/null && return 0
	modprobe isofs 2>/dev/null
	mount -t iso9660 -o ro "$tools_disk" "$tools_dir"
}

# The rename keeps a running agent, and logins through it, working.
install_in() {
	agent=$1/virtspace-agent
	[ -x "$agent" ] && cmp -s "$source" "$agent" && return 0
	{ [ -d "$1" ] || mkdir -p "$1"; } && cp "$source" "$agent.$$" && chmod 755 "$agent.$$" &&
		mv -f "$agent.$$" "$agent" && return 0
	rm -f "$agent.$$"
	return 1
}

start_with_systemd() {
	# Without default dependencies it starts at once, so shutdown is named here.
	echo "[Unit]
Description=virtspace agent
DefaultDependencies=no
IgnoreOnIsolate=yes
Conflicts=shutdown.target
Before=shutdown.target
StartLimitIntervalSec=0

[Service]
ExecStart=$agent run
Restart=always
RestartSec=1
KillMode=process
OOMPolicy=continue
TimeoutStopSec=10
StandardError=journal+console" >/run/systemd/system/virtspace-agent.service || return 1
	# systemd loads a new unit on demand, and a reload takes seconds under emulation.
	systemctl start --no-block virtspace-agent.service 2>/dev/null && return 0
	systemctl daemon-reload && systemctl start --no-block virtspace-agent.service
}

start_detached() {
	pid_file=$run_dir/respawn.pid
	[ -s "$pid_file" ] && read -r pid <"$pid_file" && [ -d "/proc/$pid" ] && return 0
	errors=/dev/null
	[ -w /dev/console ] && errors=/dev/console
	# shellcheck disable=SC2016 # the inner shell expands $1
	set -- sh -c 'trap "" HUP; cd /; while :; do "$1" run; sleep 1; done' respawn "$agent"
	command -v setsid >/dev/null && set -- setsid "$@"
	"$@" </dev/null >/dev/null 2>"$errors" &
	echo "$!" >"$pid_file"
}

# Builtins where they will do: each program takes a tenth of a second under emulation.
{ read -r machine </proc/sys/kernel/arch; } 2>/dev/null || machine=$(uname -m)
case $machine in
x86_64) source=$tools_dir/agent-amd64 ;;
aarch64 | arm64) source=$tools_dir/agent-arm64 ;;
*) fail "there is no agent for $machine, only for x86_64 and aarch64" ;;
esac

[ -c /dev/hvc1 ] || modprobe virtio_console 2>/dev/null
wait_for_tools_disk || fail "no disk has the serial vs-tools: the guest's kernel needs virtio_blk"
mkdir -p "$tools_dir" || fail "cannot make $tools_dir"
trap 'umount "$tools_dir" 2>/dev/null; rmdir "$tools_dir"' EXIT
mount_tools || fail "cannot mount $tools_disk: the guest's kernel needs ISO 9660 (isofs)"
[ -f "$source" ] || fail "the tools disk has no ${source##*/}: check that arch matches the image"
if ! install_in /usr/local/bin 2>/dev/null && ! install_in /opt/bin 2>/dev/null; then
	# The root is full or read-only, so the agent runs from the tools disk, and says so.
	agent=$source
	trap - EXIT
fi

# What this leaves undone, cloud-init does.
[ ! -d /var/lib/cloud/instance ] || "$agent" grow

if [ -d /run/systemd/system ]; then
	start_with_systemd || fail "systemd did not start virtspace-agent.service"
else
	start_detached || fail "cannot start $agent"
fi
