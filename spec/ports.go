package spec

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Port is one of the host's, which `virtspace serve` passes on to one of the guest's.
type Port struct {
	// Protocol is tcp or udp.
	Protocol string
	// Address is zero for the gateway of the project's network.
	Address     netip.Addr
	Host, Guest uint16
}

const gatewayWord = "gateway"

// ParsePorts reads an item of `ports`, which is in Compose's short syntax. A range gives several.
func ParsePorts(text string) ([]Port, error) {
	mapping, protocol, hasProtocol := strings.Cut(strings.ToLower(text), "/")
	if hasProtocol && protocol != "tcp" && protocol != "udp" {
		return nil, fmt.Errorf("%q is not a protocol: write /tcp or /udp", clip(protocol))
	}
	parts := strings.Split(mapping, ":")
	if len(parts) < 2 {
		return nil, fmt.Errorf("%q lacks the host's port: write HOST:GUEST, such as \"8080:80\"", clip(text))
	}
	address, err := parseListenAddress(parts[:len(parts)-2])
	host, hosts, hostErr := parsePortRange(parts[len(parts)-2])
	guest, guests, guestErr := parsePortRange(parts[len(parts)-1])
	switch err = cmp.Or(err, hostErr, guestErr); {
	case err != nil:
		return nil, err
	case hosts != guests:
		return nil, errors.New("the host's and the guest's range differ in length: write them as in \"8000-8002:80-82\"")
	case hosts > maxPorts:
		return nil, fmt.Errorf("the range has %d ports, and the limit is %d", hosts, maxPorts)
	}
	ports := make([]Port, hosts)
	for i := range ports {
		ports[i] = Port{cmp.Or(protocol, "tcp"), address, host + uint16(i), guest + uint16(i)}
	}
	return ports, nil
}

func parseListenAddress(parts []string) (netip.Addr, error) {
	text := strings.Join(parts, ":")
	switch {
	case len(parts) == 0:
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), nil
	case text == gatewayWord:
		return netip.Addr{}, nil
	}
	address, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(text, "["), "]"))
	if err != nil || address.Zone() != "" || address.IsMulticast() {
		return address, fmt.Errorf("%q is not an address to listen on: write one of the host's, 0.0.0.0 for all of them, or gateway", clip(text))
	}
	return address.Unmap(), nil
}

func parsePortRange(text string) (first uint16, count int, err error) {
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	low, lowErr := strconv.ParseUint(from, 10, 16)
	high, highErr := strconv.ParseUint(to, 10, 16)
	if lowErr != nil || highErr != nil || low == 0 || high < low {
		return 0, 0, fmt.Errorf("%q is not a port or a range of them: write one such as 443 or 8000-8010", clip(text))
	}
	return uint16(low), int(high-low) + 1, nil
}

// Collides reports that the host could not listen on both.
func (p Port) Collides(other Port) bool {
	return p.Protocol == other.Protocol && p.Host == other.Host && p.Address.Is6() == other.Address.Is6() &&
		(p.Address == other.Address || p.Address.IsUnspecified() || other.Address.IsUnspecified())
}

func parseIdleStop(text string) (time.Duration, error) {
	idle, err := parseTimeout(text)
	if err != nil && !bareNumber.MatchString(text) || err == nil && idle < leastIdle {
		return 0, fmt.Errorf("%q is not a time of %s or more: write one such as 30m or 2h", clip(text), leastIdle)
	}
	return idle, err
}

func (e *entry) readIdleStop(f field) {
	idle := f.get("idle_stop")
	if e.IdleStop = parsed(idle, parseIdleStop); e.IdleStop > 0 && (e.Agent.Disabled || f.get("discovery_iso").isSet()) {
		idle.conflictf("only the agent can tell that nobody uses a guest, and this one has none that stays: remove idle_stop, or write `idle_stop: null`")
	}
}

// HomeOf is the network whose gateway a workspace's `ports` and `bmc` mean: the default one, unless all its NICs are on named ones.
func HomeOf(w *Workspace) (name string) {
	if slices.ContainsFunc(w.NICs, func(nic NIC) bool { return nic.Joins == "" }) || len(w.NICs) == 0 {
		return ""
	}
	return w.NICs[0].Joins
}

func (all networks) hasNoGateway(e *entry) bool {
	return all.of(NIC{Joins: HomeOf(&e.Workspace)}).Bridge != ""
}

// portClaims are the host's ports that a manifest has asked for so far.
type portClaims struct {
	ports  []Port
	places []*node
}

// claim gives the ports of one item to some workspaces.
func (c *portClaims) claim(item field, networks networks, to ...*entry) {
	ports := parsed(item, ParsePorts)
	if len(c.ports)+len(ports) > maxPorts {
		item.errorf("this makes more than %d ports, which is the limit for a project", maxPorts)
		return
	}
	for _, port := range ports {
		if at := slices.IndexFunc(c.ports, port.Collides); at >= 0 {
			item.errorf("port %d is taken by %s: choose another, or name both workspaces in one entry of the top-level `ports`", port.Host, item.p.place(c.places[at]))
			return
		}
		if !port.Address.IsValid() && slices.ContainsFunc(to, networks.hasNoGateway) {
			item.errorf("a bridge has no gateway of libvirt's: write the host's address on it instead")
			return
		}
		c.ports, c.places = append(c.ports, port), append(c.places, item.node)
	}
	for _, e := range to {
		e.Ports = append(e.Ports, ports...)
	}
}

// readPorts fills each workspace's Ports, from its own key and from the top-level one.
func (p *parser) readPorts(shared field, networks networks, entries []*entry) {
	var claims portClaims
	byName := map[string]*entry{}
	for _, e := range entries {
		byName[e.Name] = e
		for _, item := range e.ports {
			claims.claim(item, networks, e)
		}
	}
	for _, item := range shared.list() {
		if !item.object() {
			continue
		}
		var to []*entry
		for _, target := range item.get("to").list() {
			if name, ok := target.word(); ok && byName[name] == nil {
				target.errorf("there is no workspace %q: name a key under `workspaces:`", clip(name))
			} else if ok && !slices.Contains(to, byName[name]) {
				to = append(to, byName[name])
			}
		}
		if targets := item.get("to"); targets.is(listNode) && len(targets.items) == 0 {
			targets.errorf("the list is empty: name a workspace, or remove the entry")
		}
		claims.claim(item.get("port"), networks, to...)
	}
	for _, e := range entries {
		if e.BMC == nil {
			continue
		}
		if at := slices.IndexFunc(claims.ports, (Port{Protocol: "tcp", Address: e.BMC.Address, Host: e.BMC.Port}).Collides); at >= 0 {
			e.bmc.errorf("port %d is taken by %s: choose another for one of them", e.BMC.Port, p.place(claims.places[at]))
		} else if !e.BMC.Address.IsValid() && networks.hasNoGateway(e) {
			e.bmc.errorf("a bridge has no gateway of libvirt's: write the host's address on it instead")
		}
	}
}
