package workspace

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// These checks look at this machine, so they apply only where it is the host.

// freeSpace is that of the file system that a folder is, or would be, on. It is 0 if that is not known.
func freeSpace(folder string) uint64 {
	for ; ; folder = filepath.Dir(folder) {
		var stat syscall.Statfs_t
		if syscall.Statfs(folder, &stat) == nil {
			return stat.Bavail * uint64(stat.Bsize)
		}
		if folder == filepath.Dir(folder) {
			return 0
		}
	}
}

// checkReachable looks for the usual trap: a pool below a home folder that QEMU's user cannot enter.
func checkReachable(folder string, session bool) Check {
	const name = "pool access"
	qemu, err := user.Lookup("libvirt-qemu")
	if err != nil {
		qemu, err = user.Lookup("qemu")
	}
	if err != nil || session {
		return passed(name, "QEMU has no user of its own")
	}
	groups, _ := qemu.GroupIds() // without them, only the other bits count
	for dir := folder; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		info, err := os.Stat(dir)
		if err != nil {
			continue
		}
		owner, mode := info.Sys().(*syscall.Stat_t), info.Mode()
		byGroup := mode&0o010 != 0 && slices.Contains(groups, strconv.Itoa(int(owner.Gid)))
		if mode&0o001 == 0 && !byGroup && strconv.Itoa(int(owner.Uid)) != qemu.Uid {
			return Check{name, VerdictWarn, fmt.Sprintf("QEMU's user %s cannot enter %s, unless an ACL lets it", qemu.Username, dir),
				fmt.Sprintf("run `sudo setfacl -m u:%s:x %s`, or use a pool elsewhere", qemu.Username, dir)}
		}
	}
	return passed(name, fmt.Sprintf("QEMU's user %s can enter %s", qemu.Username, folder))
}

// firewallFacts are the signs of what usually keeps guests from DHCP or the outside.
type firewallFacts struct {
	// forwardChain is the output of `iptables -S FORWARD`, which only root gets.
	forwardChain, ufwConfig, networkConfig string
	docker, canFilter, hasDnsmasq          bool
	libvirtVersion                         string
}

func (c *Client) checkFirewall(ctx context.Context, libvirtVersion string) Check {
	if !c.host.Local() {
		return Check{"firewall", VerdictSkipped, "the host's rules cannot be seen from here", "run `virtspace doctor` on the host"}
	}
	text := func(path string) string {
		data, _ := os.ReadFile(path) // what is not there configures nothing
		return string(data)
	}
	_, noDocker := net.InterfaceByName("docker0")
	facts := firewallFacts{
		ufwConfig: text("/etc/ufw/ufw.conf"), networkConfig: text("/etc/libvirt/network.conf"), docker: noDocker == nil,
		canFilter: systemProgram("iptables") != "" || systemProgram("nft") != "", hasDnsmasq: systemProgram("dnsmasq") != "",
		libvirtVersion: libvirtVersion,
	}
	if iptables := systemProgram("iptables"); iptables != "" {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		rules, _ := exec.CommandContext(ctx, iptables, "-S", "FORWARD").Output()
		facts.forwardChain = string(rules)
	}
	return facts.judge()
}

func systemProgram(name string) string {
	for _, candidate := range []string{name, "/usr/sbin/" + name, "/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	return ""
}

func (f firewallFacts) judge() Check {
	const name = "firewall"
	setting := func(config, line string) bool {
		return strings.Contains("\n"+strings.ReplaceAll(config, " ", ""), "\n"+line)
	}
	// libvirt's iptables rules come first in the chain; those that it makes with nftables cannot overrule it.
	var major, minor int
	_, _ = fmt.Sscanf(f.libvirtVersion, "%d.%d", &major, &minor) // Host.Version wrote it
	onlyIPTables := major < 10 || major == 10 && minor < 4
	exempt := onlyIPTables || strings.Contains(f.forwardChain, "LIBVIRT_FW") || setting(f.networkConfig, `firewall_backend="iptables"`)
	const useIPTables = "set firewall_backend = \"iptables\" in /etc/libvirt/network.conf and restart libvirt; "
	switch {
	case !f.hasDnsmasq:
		return Check{name, VerdictFail, "dnsmasq is not installed, so networks cannot start", "install it (Debian, Ubuntu: dnsmasq-base)"}
	case !f.canFilter:
		return Check{name, VerdictFail, "neither iptables nor nft is installed, so networks cannot start", "install iptables"}
	case exempt:
		return passed(name, "libvirt uses iptables, where its rules come before those of ufw and Docker")
	case setting(f.ufwConfig, "ENABLED=yes"):
		return Check{name, VerdictWarn, "ufw is on, and may drop the guests' DHCP, DNS and forwarded traffic",
			useIPTables + "or run `sudo ufw allow in on virbr+` and `sudo ufw route allow in on virbr+`"}
	case strings.Contains(f.forwardChain, "-P FORWARD DROP"), f.docker && f.forwardChain == "":
		return Check{name, VerdictWarn, "forwarded traffic is dropped by default, as Docker arranges, which may cut guests off from the outside",
			useIPTables + "or accept virbr+ in the FORWARD chain"}
	}
	return passed(name, "none of the usual conflicts (ufw, Docker's FORWARD policy) is in sight")
}
