package layout

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/spec"
)

// wire decides where each NIC is plugged in, and fills in the addresses that are written down.
func (s *seat) wire(facts Facts, networks projectNetworks) error {
	if s.group.Adopted {
		return s.wireAdopted(facts)
	}
	for i, wanted := range s.wantedNICs() {
		var recorded NIC
		if s.record != nil && i < len(s.record.NICs) {
			recorded = s.record.NICs[i]
		}
		nic := NIC{MAC: cmp.Or(wanted.MAC, recorded.MAC), Network: wanted.Network, Bridge: wanted.Bridge, IP: wanted.IP, MTU: wanted.MTU}
		if n := networks.of(wanted); n != nil {
			n.plugIn(&nic, wanted, recorded)
		} else if nic.Network != "" && s.selected && findNetwork(facts.Networks, nic.Network) == nil {
			return errNoNetwork(nic.Network)
		}
		if s.existing() && s.followsMAC(wanted) {
			nic.FormerMACs = recorded.formerMACsOnceIts(nic.MAC)
		}
		s.nics = append(s.nics, nic)
	}
	if s.existing() && (!s.selected || !s.takesNICs(facts, networks)) {
		s.frozen, s.refused, s.nics = true, s.nics, slices.Clone(s.record.NICs)
	} else if s.existing() && facts.RunsOn[s.host.Name] {
		s.keepMACs()
	}
	return nil
}

// keepMACs is for a guest that runs on. It would lose its address once that was reserved for another MAC.
func (s *seat) keepMACs() {
	for i, recorded := range s.record.NICs[:min(len(s.record.NICs), len(s.nics))] {
		if nic := &s.nics[i]; nic.MAC != recorded.MAC {
			s.newMACs = append(s.newMACs, Change{Field: "mac", From: recorded.MAC, To: nic.MAC, Effect: EffectRestart})
			nic.MAC, nic.FormerMACs = recorded.MAC, recorded.FormerMACs
		}
	}
}

func (n *projectNetwork) plugIn(nic *NIC, wanted spec.NIC, recorded NIC) {
	if nic.Network, nic.Bridge = n.name, n.Bridge; wanted.VLAN != 0 {
		return
	}
	if n.reserves() {
		nic.Subnet = n.subnet
	}
	if n.subnet6.IsValid() && (wanted.IP6.IsValid() || !n.NoDHCP) {
		if nic.Subnet6, nic.IP6 = n.subnet6, wanted.IP6; !nic.IP6.IsValid() && n.subnet6.Contains(recorded.IP6) {
			nic.IP6 = recorded.IP6
		}
	}
}

// takesNICs reports that a guest that exists can have the manifest's. One that was told of its NICs at its first boot is not told again.
func (s *seat) takesNICs(facts Facts, networks projectNetworks) bool {
	if kind := kindOf(s.group); !traitsOf[kind].takesNetworkConfig && kind == s.record.Build.Kind {
		return true
	}
	for i, nic := range s.nics { // the agent could not tell which card a MAC in its files means
		for j, other := range s.nics {
			if i != j && slices.Contains(strings.Fields(other.FormerMACs), nic.MAC) {
				return false
			}
		}
	}
	hash, err := s.nicsHash(s.record.ID, facts, networks)
	return err == nil && s.record.Build.tookNICs(hash, s.nics, s.record.NICs)
}

// agentWires reports that the guest's agent gives its NICs their IPv6 addresses, and follows a change of their MACs.
func (s *seat) agentWires() bool {
	return !s.group.Agent.Disabled && (!s.existing() || s.record.Build.AgentWires)
}

// followsMAC is false of a VLAN's card, which cloud-init renames by the MAC in the seed.
func (s *seat) followsMAC(wanted spec.NIC) bool {
	return traitsOf[kindOf(s.group)].takesNetworkConfig && s.agentWires() && wanted.VLAN == 0
}

func (n NIC) formerMACsOnceIts(mac string) string {
	former := strings.Fields(n.FormerMACs)
	if n.MAC != mac && !slices.Contains(former, n.MAC) {
		former = append(former, n.MAC)
	}
	return strings.TrimSpace(strings.Join(former, " "))
}

// firstMAC is the one that the guest's first boot saw.
func (n NIC) firstMAC() string { return append(strings.Fields(n.FormerMACs), n.MAC)[0] }

// Address is the one to reach a NIC by. It is zero if somebody else's DHCP server chooses it.
func (n NIC) Address() netip.Addr { return cmp.Or(n.IP, n.IP6) }

// Addresses are those that the record has for its NICs, each one's IPv4 first.
func (r Record) Addresses() (addresses []string) {
	for _, nic := range r.NICs {
		for _, address := range []netip.Addr{nic.IP, nic.IP6} {
			if address.IsValid() {
				addresses = append(addresses, address.String())
			}
		}
	}
	return addresses
}

// wantedNICs are the manifest's, with the addresses from `hosts:`.
func (s *seat) wantedNICs() []spec.NIC {
	nics := slices.Clone(s.group.NICs)
	nics[0].MAC, nics[0].IP, nics[0].IP6 = cmp.Or(s.host.MAC, nics[0].MAC), cmp.Or(s.host.IP, nics[0].IP), cmp.Or(s.host.IP6, nics[0].IP6)
	return nics
}

// withLinkMTUs gives each NIC that of its network, which needs no help from the guest.
func (all projectNetworks) withLinkMTUs(nics []NIC) []NIC {
	nics = slices.Clone(nics)
	for i, nic := range nics {
		if n := all.holding(nic); n != nil {
			nics[i].LinkMTU = n.MTU
		}
	}
	return nics
}

// cardsOf is what the agent has to do for the NICs. It is empty for most machines.
func (all projectNetworks) cardsOf(nics []NIC) (cards []protocol.Card) {
	for _, nic := range nics {
		card := protocol.Card{MAC: nic.MAC, FormerMACs: strings.Fields(nic.FormerMACs)}
		if n := all.holding(nic); n != nil && nic.IP6.IsValid() {
			if card.IPv6, card.NoIPv4 = netip.PrefixFrom(nic.IP6, nic.Subnet6.Bits()), n.NoIPv4; !n.NoDHCP && n.Mode != spec.ModeIsolated {
				card.Gateway6 = n.gateway6()
			}
		}
		if card.IPv6.IsValid() || len(card.FormerMACs) > 0 {
			cards = append(cards, card)
		}
	}
	return cards
}

func macsText(nics []NIC) string {
	var macs []string
	for _, nic := range nics {
		macs = append(macs, cmp.Or(nic.MAC, "a new one"))
	}
	return strings.Join(macs, ", ")
}
