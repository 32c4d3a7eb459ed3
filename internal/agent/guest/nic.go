//go:build linux

package guest

import (
	"cmp"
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

// savedNetwork is a template's network cards, and how to bring them back.
type savedNetwork struct {
	// Cards are in the manifest's order.
	Cards   []savedCard `json:"cards"`
	Gateway string      `json:"gateway"`
	// Either Clients are the command lines of DHCP clients to run again, or Manager
	// is a command that starts what manages the cards once their devices have been reset.
	Clients [][]string `json:"clients,omitempty"`
	Manager []string   `json:"manager,omitempty"`
}

type savedCard struct {
	Name   string `json:"name"`
	MAC    string `json:"mac"`
	Device string `json:"device"`
	// Leased says that it had an address, which a clone then waits for.
	Leased bool `json:"leased,omitempty"`
	// Files are the configuration that cloud-init bound to the MAC.
	Files []string `json:"files,omitempty"`
}

func (c savedCard) wasLeased() bool { return c.Leased }

// network is the guest's NICs and their configuration.
type network struct{ *system }

func hasIPv4(card protocol.Interface) bool {
	return slices.ContainsFunc(card.Addresses, func(address string) bool { return !strings.Contains(address, ":") })
}

func (n *network) cardsInOrder(otherMACs []string) (cards []savedCard, err error) {
	found := n.interfaces()
	if len(found) != 1+len(otherMACs) {
		return nil, fmt.Errorf("a template has a network interface for each of its %d NICs, and this guest has %d", 1+len(otherMACs), len(found))
	}
	slices.SortFunc(found, func(a, b protocol.Interface) int {
		return slices.Index(otherMACs, a.MAC) - slices.Index(otherMACs, b.MAC)
	})
	for _, card := range found {
		device, err := filepath.EvalSymlinks(n.path("/sys/class/net/" + card.Name + "/device"))
		if err != nil {
			return nil, err
		}
		cards = append(cards, savedCard{card.Name, card.MAC, path.Base(device), hasIPv4(card), n.filesNaming(card.MAC)})
	}
	return cards, nil
}

// unplug stops the DHCP clients, which remember the MACs, and leaves the cards without an address.
func (n *network) unplug(otherMACs []string) (saved savedNetwork, err error) {
	saved.Gateway = defaultGateway(n.text("/proc/net/route"))
	if saved.Cards, err = n.cardsInOrder(otherMACs); err != nil {
		return saved, err
	}
	var stop, names []string
	for _, card := range saved.Cards {
		names = append(names, card.Name)
	}
	clients := slices.Concat(n.processes("dhclient"), n.processes("udhcpc"))
	switch {
	case len(n.processes("NetworkManager")) > 0:
		stop, saved.Manager = []string{"systemctl", "stop", "NetworkManager.service"}, []string{"systemctl", "start", "NetworkManager.service"}
	case len(n.glob("/run/systemd/netif/leases/*")) > 0, // it keeps none there for IPv6
		!slices.ContainsFunc(saved.Cards, savedCard.wasLeased) && len(clients) == 0 && len(n.processes("systemd-network")) > 0:
		units := []string{"systemd-networkd.service"}
		for _, socket := range n.glob("/usr/lib/systemd/system/systemd-networkd*.socket") {
			units = append(units, path.Base(socket))
		}
		stop, saved.Manager = append([]string{"systemctl", "stop"}, units...), []string{"systemctl", "start", units[0]}
	// ifup does more than run a client for a card that the seed has described.
	case len(clients) > 0 && len(clients) <= len(names) && (!n.exists(networkCompleted) || n.findTool("ifquery") == ""):
		for _, client := range clients {
			saved.Clients = append(saved.Clients, client.argv)
		}
		stopProcesses(clients)
	case n.findTool("ifup") != "":
		stop, saved.Manager = append([]string{"ifdown"}, names...), append([]string{"ifup"}, names...)
	default:
		return saved, errors.New("the guest's network is managed by none of systemd-networkd, NetworkManager, dhclient, udhcpc and ifupdown")
	}
	if stop != nil {
		err = n.runTool(stop[0], stop[1:]...)
	}
	for _, name := range names {
		err = cmp.Or(err, takeDown(name))
	}
	return saved, err
}

func takeDown(name string) error {
	return errors.Join(setAddress(name, netip.Prefix{}), setLinkUp(name, false))
}

func (n *network) filesNaming(mac string) (files []string) {
	for _, pattern := range slices.Concat(macBoundPatterns, ifcfgPatterns, []string{
		"/run/systemd/network/*", "/run/udev/rules.d/*netplan*", "/run/NetworkManager/system-connections/*", "/etc/systemd/network/*.link",
	}) {
		for _, name := range n.glob(pattern) {
			if info, err := os.Stat(n.path(name)); err == nil && info.Mode().IsRegular() && strings.Contains(strings.ToLower(n.text(name)), mac) {
				files = append(files, name)
			}
		}
	}
	return files
}

func (n *network) rewriteMACs(cards []savedCard, fresh []string) (err error) {
	if len(fresh) != len(cards) {
		return fmt.Errorf("the template has %d network cards, and the clone %d", len(cards), len(fresh))
	}
	var pairs, files []string
	for i, card := range cards {
		pairs, files = append(pairs, card.MAC, fresh[i], strings.ToUpper(card.MAC), strings.ToUpper(fresh[i])), append(files, card.Files...)
	}
	slices.Sort(files)
	for _, name := range slices.Compact(files) {
		err = errors.Join(err, n.edit(name, strings.NewReplacer(pairs...).Replace))
	}
	return err
}

// plug returns once each card that had an IPv4 address has one again.
func (n *network) plug(ctx context.Context, saved savedNetwork, macs []string, settings protocol.Settings, later *[]func() error) error {
	clone := *settings.Clone
	for i := range saved.Cards {
		noIPv4 := slices.ContainsFunc(settings.Cards, func(card protocol.Card) bool { return card.MAC == macs[i] && card.NoIPv4 })
		saved.Cards[i].Leased = (saved.Cards[i].Leased || len(saved.Cards) == 1) && !noIPv4
	}
	if saved.Manager != nil {
		if err := n.resetCards(saved.Cards); err != nil {
			return err
		}
		if err := n.runTool(saved.Manager[0], saved.Manager[1:]...); err != nil {
			return err
		}
		return n.awaitAddresses(ctx, saved.Cards, macs)
	}
	for i, card := range saved.Cards {
		if err := errors.Join(setMAC(card.Name, macs[i]), setLinkUp(card.Name, true)); err != nil {
			return err
		}
	}
	// dhclient's scripts take seconds under emulation, and leave an address that is there already.
	usesGateway := saved.Gateway != "" && strings.Contains(n.text(resolvConf)+"\n", " "+saved.Gateway+"\n")
	if client := saved.Clients[0]; clone.Address.IsValid() && clone.Gateway.IsValid() && usesGateway && path.Base(client[0]) == "dhclient" {
		*later = append(*later, func() error { return n.respawn(client) })
		return errors.Join(setAddress(saved.Cards[0].Name, clone.Address), addDefaultRoute(clone.Gateway),
			n.edit(resolvConf, func(text string) string { return moveResolver(text, saved.Gateway, clone) }))
	}
	for _, client := range saved.Clients {
		if err := n.respawn(client); err != nil {
			return err
		}
	}
	return n.awaitAddresses(ctx, saved.Cards, macs)
}

// resetCards is for managers, which go by the permanent MAC. Unbinding resets a device to the clone's, and binding reads that.
func (n *network) resetCards(cards []savedCard) error {
	_ = n.runTool("udevadm", "control", "--reload") // a guest without udev has no rules to reread
	// The kernel numbers its ethN as they come.
	asProbed := slices.SortedFunc(slices.Values(cards), func(a, b savedCard) int {
		return cmp.Or(len(a.Device)-len(b.Device), strings.Compare(a.Device, b.Device))
	})
	for _, verb := range []string{"/unbind", "/bind"} {
		for _, card := range asProbed {
			if err := os.WriteFile(n.path(cardDriver+verb), []byte(card.Device), 0); err != nil {
				return err
			}
		}
	}
	_ = n.runTool("udevadm", "settle") // it gives the cards their names back
	if n.exists(networkCompleted) {
		for i, card := range cards {
			n.addPlaceName(card.Name, strconv.Itoa(i))
		}
	}
	return nil
}

func (n *network) awaitAddresses(ctx context.Context, cards []savedCard, macs []string) error {
	ctx, cancel := context.WithTimeout(ctx, 40*time.Second)
	defer cancel()
	for i, card := range cards {
		leased := func(now protocol.Interface) bool { return now.MAC == macs[i] && hasIPv4(now) }
		for card.Leased && !slices.ContainsFunc(n.interfaces(), leased) {
			if !sleep(ctx, 50*time.Millisecond) {
				return fmt.Errorf("DHCP gave %s no address", card.Name)
			}
		}
	}
	// The route and the resolver follow the address, where the network has them.
	for tries := 0; tries < 20 && slices.ContainsFunc(cards, savedCard.wasLeased) && defaultGateway(n.text("/proc/net/route")) == ""; tries++ {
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
