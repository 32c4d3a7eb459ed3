//go:build linux

package guest

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/virtspace/virtspace/internal/agent/protocol"
)

const (
	cardDriver = "/sys/bus/virtio/drivers/virtio_net"
	resolvConf = "/etc/resolv.conf"
)

// savedCard is a template's one network card, and how to bring it back.
type savedCard struct {
	Name    string `json:"name"`
	MAC     string `json:"mac"`
	Gateway string `json:"gateway"`
	// Files are the configuration that cloud-init bound to the MAC.
	Files []string `json:"files,omitempty"`
	// Either Client is the command line of a DHCP client to run again, or Manager
	// is a command that starts what manages the card once Device has been reset.
	Client  []string `json:"client,omitempty"`
	Manager []string `json:"manager,omitempty"`
	Device  string   `json:"device,omitempty"`
}

// unplugCard stops the DHCP client, which remembers the MAC, and leaves the card without an address.
func (m *machine) unplugCard() (savedCard, error) {
	cards := m.interfaces()
	if len(cards) != 1 {
		return savedCard{}, fmt.Errorf("a template has one network interface, and this guest has %d", len(cards))
	}
	card := savedCard{Name: cards[0].Name, MAC: cards[0].MAC, Gateway: defaultGateway(m.text("/proc/net/route"))}
	card.Files = m.filesNaming(card.MAC)
	var stop []string
	clients := slices.Concat(m.processes("dhclient"), m.processes("udhcpc"))
	switch {
	case len(m.processes("NetworkManager")) > 0:
		stop, card.Manager = []string{"systemctl", "stop", "NetworkManager.service"}, []string{"systemctl", "start", "NetworkManager.service"}
	case len(m.glob("/run/systemd/netif/leases/*")) > 0:
		units := []string{"systemd-networkd.service"}
		for _, socket := range m.glob("/usr/lib/systemd/system/systemd-networkd*.socket") {
			units = append(units, path.Base(socket))
		}
		stop, card.Manager = append([]string{"systemctl", "stop"}, units...), []string{"systemctl", "start", units[0]}
	case len(clients) == 1:
		card.Client = clients[0].argv
		stopProcesses(clients)
		return card, takeDown(card.Name)
	case m.findTool("ifup") != "":
		stop, card.Manager = []string{"ifdown", card.Name}, []string{"ifup", card.Name}
	default:
		return card, errors.New("the guest's network is managed by none of systemd-networkd, NetworkManager, dhclient, udhcpc and ifupdown")
	}
	device, err := filepath.EvalSymlinks(m.path("/sys/class/net/" + card.Name + "/device"))
	if card.Device = path.Base(device); err == nil {
		err = m.runTool(stop[0], stop[1:]...)
	}
	if err != nil {
		return card, err
	}
	return card, takeDown(card.Name)
}

func takeDown(name string) error {
	return errors.Join(setAddress(name, netip.Prefix{}), setLinkUp(name, false))
}

func (m *machine) filesNaming(mac string) (files []string) {
	for _, pattern := range slices.Concat(macBoundPatterns, ifcfgPatterns, []string{
		"/run/systemd/network/*", "/run/udev/rules.d/*netplan*", "/run/NetworkManager/system-connections/*", "/etc/systemd/network/*.link",
	}) {
		for _, name := range m.glob(pattern) {
			if info, err := os.Stat(m.path(name)); err == nil && info.Mode().IsRegular() && strings.Contains(strings.ToLower(m.text(name)), mac) {
				files = append(files, name)
			}
		}
	}
	return files
}

func (m *machine) rewriteMAC(card savedCard, fresh string) (err error) {
	for _, name := range card.Files {
		err = errors.Join(err, m.edit(name, func(text string) string {
			return strings.ReplaceAll(strings.ReplaceAll(text, card.MAC, fresh), strings.ToUpper(card.MAC), strings.ToUpper(fresh))
		}))
	}
	return err
}

// plugCard returns once the card has an address.
func (m *machine) plugCard(ctx context.Context, card savedCard, clone protocol.Clone, later *[]func() error) error {
	if card.Client == nil {
		_ = m.runTool("udevadm", "control", "--reload") // a guest without udev has no rules to reread
		// Managers go by the permanent MAC. Unbinding resets the device to the clone's, and binding reads that.
		for _, verb := range []string{"/unbind", "/bind"} {
			if err := os.WriteFile(m.path(cardDriver+verb), []byte(card.Device), 0); err != nil {
				return err
			}
		}
		_ = m.runTool("udevadm", "settle") // it gives the card its name back
		if err := m.runTool(card.Manager[0], card.Manager[1:]...); err != nil {
			return err
		}
		return m.awaitAddress(ctx)
	}
	if err := errors.Join(setMAC(card.Name, clone.MAC), setLinkUp(card.Name, true)); err != nil {
		return err
	}
	// dhclient's scripts take seconds under emulation, and leave an address that is there already.
	usesGateway := card.Gateway != "" && strings.Contains(m.text(resolvConf)+"\n", " "+card.Gateway+"\n")
	if clone.Address.IsValid() && clone.Gateway.IsValid() && usesGateway && path.Base(card.Client[0]) == "dhclient" {
		*later = append(*later, func() error { return m.respawn(card.Client) })
		return errors.Join(setAddress(card.Name, clone.Address), addDefaultRoute(clone.Gateway),
			m.edit(resolvConf, func(text string) string { return moveResolver(text, card.Gateway, clone) }))
	}
	if err := m.respawn(card.Client); err != nil {
		return err
	}
	return m.awaitAddress(ctx)
}

func (m *machine) awaitAddress(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 40*time.Second)
	defer cancel()
	hasIPv4 := func(card protocol.Interface) bool {
		return slices.ContainsFunc(card.Addresses, func(address string) bool { return !strings.Contains(address, ":") })
	}
	for !slices.ContainsFunc(m.interfaces(), hasIPv4) {
		if !sleep(ctx, 50*time.Millisecond) {
			return errors.New("DHCP gave no address")
		}
	}
	// The route and the resolver follow the address, where the network has them.
	for tries := 0; tries < 20 && defaultGateway(m.text("/proc/net/route")) == ""; tries++ {
		sleep(ctx, 50*time.Millisecond)
	}
	sleep(ctx, 50*time.Millisecond)
	return nil
}

func moveResolver(text, oldGateway string, clone protocol.Clone) string {
	var moved strings.Builder
	for line := range strings.Lines(text) {
		switch fields := strings.Fields(line); {
		case slices.Equal(fields, []string{"nameserver", oldGateway}):
			line = "nameserver " + clone.Gateway.String() + "\n"
		case len(fields) > 0 && (fields[0] == "search" || fields[0] == "domain") && clone.Domain != "":
			line = fields[0] + " " + clone.Domain + "\n"
		}
		moved.WriteString(line)
	}
	return moved.String()
}

// defaultGateway reads /proc/net/route.
func defaultGateway(table string) string {
	for line := range strings.Lines(table) {
		if fields := strings.Fields(line); len(fields) > 2 && fields[1] == "00000000" {
			gateway, _ := strconv.ParseUint(fields[2], 16, 32) // the kernel wrote it
			return net.IP(binary.NativeEndian.AppendUint32(nil, uint32(gateway))).String()
		}
	}
	return ""
}
