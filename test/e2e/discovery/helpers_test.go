//go:build e2e

package discovery

import (
	"context"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/test/harness"
)

func digest(t *testing.T, path string) string {
	t.Helper()
	return strings.Fields(harness.Exec(t, "sha256sum", path).OK(t).Stdout)[0]
}

func domainOf(t *testing.T, name string) *libvirtxml.Domain {
	t.Helper()
	domain := new(libvirtxml.Domain)
	harness.Must(t, domain.Unmarshal(harness.Virsh(t, "dumpxml", name)))
	return domain
}

func cdromOf(t *testing.T, name string) libvirtxml.DomainDisk {
	t.Helper()
	for _, disk := range domainOf(t, name).Devices.Disks {
		if disk.Device == "cdrom" {
			return disk
		}
	}
	t.Fatalf("%s has no CD-ROM", name)
	return libvirtxml.DomainDisk{}
}

// resolve asks a network's own dnsmasq, and returns "" for a name that it does not know.
func resolve(t *testing.T, gateway, name string) string {
	t.Helper()
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, gateway+":53")
	}}
	addresses, _ := resolver.LookupNetIP(t.Context(), "ip4", name+".")
	if len(addresses) != 1 {
		return ""
	}
	return addresses[0].Unmap().String()
}

// awaitName allows for dnsmasq rereading its files after libvirt has returned.
func awaitName(t *testing.T, gateway, name, address string) {
	t.Helper()
	harness.Eventually(t, name+" is "+address, func() bool { return resolve(t, gateway, name) == address })
}

// plainISO has no embed area.
func plainISO(t *testing.T, p *harness.Project) string {
	t.Helper()
	path := filepath.Join(p.Dir, "plain.iso")
	harness.Exec(t, "xorriso", "-as", "mkisofs", "-o", path, p.WriteFile("readme", "no Ignition here")).OK(t)
	return path
}
