package workspace

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"runtime"
	"slices"
	"strings"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/spec"
)

// Verdict is the result of a check.
type Verdict string

// The verdicts. Only VerdictFail keeps workspaces from running.
const (
	VerdictOK      Verdict = "ok"
	VerdictWarn    Verdict = "warn"
	VerdictFail    Verdict = "fail"
	VerdictSkipped Verdict = "skipped"
)

// Check is one finding of Doctor.
type Check struct {
	Name    string  `json:"name"`
	Verdict Verdict `json:"status"`
	Detail  string  `json:"detail"`
	Fix     string  `json:"fix,omitempty"`
}

const readDaemonLog = "see the daemon's log with `journalctl -u libvirtd -u virtqemud`"

func passed(name, detail string) Check { return Check{name, VerdictOK, detail, ""} }

// failedWith splits an error that ends with its fix: on a line of its own, or after a colon.
func failedWith(name string, err error) Check {
	detail, fix, found := strings.Cut(err.Error(), "\nfix: ")
	if !found {
		detail, fix, _ = strings.Cut(detail, ": ")
	}
	return Check{name, VerdictFail, detail, fix}
}

// Doctor checks whether a host can run workspaces. It changes nothing.
func Doctor(ctx context.Context, config Config) []Check {
	c, err := Connect(ctx, config)
	if err != nil {
		checks := []Check{failedWith("daemon", err), {"permissions", VerdictSkipped, "there is no daemon to ask", ""}}
		if strings.Contains(checks[0].Fix, "usermod") {
			checks = []Check{passed("daemon", "it has a socket"), failedWith("permissions", err)}
		}
		return append(checks, newClient(config).checkAgent(spec.Arch(runtime.GOARCH)))
	}
	defer c.Close()
	version, err := c.host.Version(ctx)
	var caps libvirt.Capabilities
	if err == nil {
		caps, err = c.host.Capabilities(ctx)
	}
	if err != nil {
		return []Check{{"daemon", VerdictFail, err.Error(), readDaemonLog}}
	}
	checks := []Check{passed("daemon", fmt.Sprintf("libvirt %s on %s", version, caps.Arch))}
	s, err := c.survey(ctx)
	if err != nil {
		return append(checks, Check{"permissions", VerdictFail, err.Error(),
			"allow this user libvirt's API for domains, networks and pools, and start virtnetworkd and virtstoraged if the daemons are modular"})
	}
	checks = append(checks, passed("permissions", "domains, networks and pools can be read in full"))
	if c.host.Session() {
		checks[1] = Check{"permissions", VerdictWarn, "a session daemon cannot make networks", "use qemu:///system, or `network: {bridge: NAME}` with qemu-bridge-helper"}
	}
	checks = append(checks, c.checkMachines(ctx, caps)...)
	checks = append(checks, c.checkPool(s)...)
	return append(checks, c.checkSubnets(s), c.checkFirewall(ctx, version), c.checkAgent(layout.ArchOf(caps.Arch)))
}

func (c *Client) checkMachines(ctx context.Context, caps libvirt.Capabilities) []Check {
	arch, machineType := layout.Platform(layout.ArchOf(caps.Arch))
	if !slices.Contains(caps.Emulators, arch) {
		return []Check{{"kvm", VerdictFail, "the host has no QEMU", "install it (Debian, Ubuntu: " + emulatorPackages[layout.ArchOf(arch)] + ")"}}
	}
	kvm, domainType := passed("kvm", "guests run natively"), layout.TypeKVM
	if caps.NoKVM != "" {
		cause, fix, _ := strings.Cut(strings.TrimSuffix(caps.NoKVM, ")"), " (")
		kvm, domainType = Check{"kvm", VerdictWarn, "guests are emulated, and slow: " + cause, fix}, layout.TypeEmulated
	}
	support, err := c.host.MachineSupport(ctx, arch, machineType, domainType)
	if err != nil {
		return []Check{kvm, {"firmware", VerdictFail, err.Error(), readDaemonLog}}
	}
	nesting := passed("nesting", "guests can run guests")
	if !support.Nested {
		nesting = Check{"nesting", VerdictWarn, "`nested: true` is not available", "with KVM working, " + nestingFix}
	}
	firmware := passed("firmware", "UEFI, Secure Boot and TPM are available")
	switch {
	case !support.UEFI, !support.SecureBoot && arch == "x86_64":
		firmware = Check{"firmware", VerdictWarn, "`firmware: uefi` or `secure_boot` is not available", "install ovmf or qemu-efi-aarch64 (Fedora: edk2-ovmf)"}
	case !support.TPM:
		firmware = Check{"firmware", VerdictWarn, "UEFI is available, but `tpm` is not", "install swtpm and swtpm-tools"}
	case !support.SecureBoot:
		firmware.Detail = "UEFI and TPM are available"
	}
	return []Check{kvm, nesting, firmware}
}

func (c *Client) checkPool(s *survey) []Check {
	const comfortable, least = 10 << 30, 1 << 30
	chosen, err := c.choosePool(s, c.config.Pool)
	if err != nil {
		return []Check{failedWith("pool space", err)}
	}
	access := Check{"pool access", VerdictSkipped, "the host's folders cannot be seen from here", ""}
	if c.host.Local() {
		access = checkReachable(chosen.Path, c.host.Session())
	}
	pool := s.pool(chosen.Name)
	if pool != nil && !pool.Active {
		return []Check{{"pool space", VerdictWarn, "pool " + pool.Name + " is not active", "`virtspace up` starts it"}, access}
	}
	detail, free := fmt.Sprintf("pool %s will be made at %s", chosen.Name, chosen.Path), uint64(0)
	if pool != nil {
		detail, free = fmt.Sprintf("pool %s is at %s", pool.Name, pool.Path), pool.Available
	}
	if c.host.Local() {
		free = cmp.Or(freeSpace(chosen.Path), free) // libvirt's figure is as old as its last refresh
	} else if pool == nil {
		return []Check{passed("pool space", detail), access}
	}
	space := passed("pool space", fmt.Sprintf("%s, with %.1f GiB free", detail, float64(free)/(1<<30)))
	if free < comfortable {
		space.Verdict, space.Fix = VerdictWarn, "free some space (`virtspace image prune`, `virtspace gc`), or choose another pool with the setting `pool`"
	}
	if free < least {
		space.Verdict = VerdictFail
	}
	return []Check{space, access}
}

func (c *Client) checkSubnets(s *survey) Check {
	definitions := s.networkDefinitions()
	for _, network := range definitions {
		var links []netip.Prefix
		if c.host.Local() && network.Bridge != nil {
			links, _ = localRoutes(network.Bridge.Name)
		}
		if err := layout.SubnetConflict(network, definitions, links); err != nil {
			overlap, _, _ := strings.Cut(err.Error(), ": ")
			return Check{"subnets", VerdictWarn, fmt.Sprintf("network %s: %s", network.Name, overlap), "give one of them another subnet; only one can be active at a time"}
		}
	}
	return passed("subnets", fmt.Sprintf("the host's %d networks do not overlap", len(definitions)))
}

func (c *Client) checkAgent(arch spec.Arch) Check {
	found, err := c.tools()
	if err == nil {
		err = found.require(arch)
	}
	if err != nil {
		return failedWith("agent", err)
	}
	return passed("agent", fmt.Sprintf("for %s, in %s", strings.Join(slices.Sorted(maps.Keys(found.agents)), " and "), found.dir))
}
