package layout

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/virtspace/virtspace/spec"
)

// seat is a machine on its way to having addresses.
type seat struct {
	// group is nil for a machine that the manifest no longer has.
	group *spec.Workspace
	host  spec.Host
	// index is the machine's place under `count:`.
	index             uint32
	record            *Record
	selected, rebuilt bool
	nics              []NIC
	// frozen says that nics are the recorded ones, whatever the manifest says. refused are the manifest's then.
	frozen  bool
	refused []NIC
	// newMACs are the manifest's that wait for a restart.
	newMACs []Change
}

// existing reports whether the seat's machine stays, with its disk.
func (s *seat) existing() bool { return s.record != nil && !s.rebuilt }

// assignAddresses serves written addresses first, then recorded ones, and
// derives the rest from names, so that no machine's depends on another's.
func assignAddresses(manifest *spec.Manifest, facts Facts, networks projectNetworks) ([]*seat, error) {
	seats, err := takeSeats(manifest, facts, networks)
	if err != nil {
		return nil, err
	}
	byName := slices.SortedFunc(slices.Values(seats), func(a, b *seat) int { return strings.Compare(a.host.Name, b.host.Name) })
	for _, network := range networks {
		if err := network.assignAddresses(byName, facts); err != nil {
			return nil, err
		}
	}
	if err := assignMACs(facts.Project, byName); err != nil {
		return nil, err
	}
	return seats, assignAddresses6(byName)
}

func (n *projectNetwork) assignAddresses(seats []*seat, facts Facts) (err error) {
	book := &addressBook{network: n, others: n.takenBy(facts), holders: map[netip.Addr]string{}}
	var problems []error
	for _, round := range []func(*seat, int) error{book.claimKnown, book.claimRecorded, book.claimPreferred, book.claimNextFree} {
		for _, seat := range seats {
			for i, nic := range seat.nics {
				if nic.Network == n.name && nic.Subnet.IsValid() {
					problems = append(problems, round(seat, i))
				}
			}
		}
		if problems = slices.DeleteFunc(problems, func(err error) bool { return err == nil }); len(problems) > 0 {
			return errors.Join(problems[:min(len(problems), 10)]...)
		}
	}
	n.placeholders, err = book.placeholders(facts)
	return err
}

func takeSeats(manifest *spec.Manifest, facts Facts, networks projectNetworks) ([]*seat, error) {
	var seats []*seat
	unseated := maps.Clone(facts.Records)
	for g := range manifest.Workspaces {
		group := &manifest.Workspaces[g]
		for _, host := range group.Hosts {
			seat := &seat{group: group.For(host), host: host, selected: facts.Selected == nil || facts.Selected[host.Name], rebuilt: facts.Rebuilt[host.Name] || facts.Revived[host.Name]}
			if suffix, counted := strings.CutPrefix(host.Name, group.Name+"-"); counted {
				index, _ := strconv.ParseUint(suffix, 10, 16) // any other suffix starts at 0
				seat.index = uint32(index)
			}
			if record, ok := facts.Records[host.Name]; ok {
				seat.record = &record
				delete(unseated, host.Name)
			}
			if err := seat.wire(facts, networks); err != nil {
				return nil, fmt.Errorf("workspace %s: %w", host.Name, err)
			}
			seats = append(seats, seat)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unseated)) {
		record := unseated[name]
		seats = append(seats, &seat{host: spec.Host{Name: name}, record: &record, nics: record.NICs, frozen: true})
	}
	return seats, nil
}

type addressBook struct {
	network *projectNetwork
	others  map[netip.Addr]string
	holders map[netip.Addr]string
}

func (b *addressBook) claimKnown(s *seat, i int) error {
	address, subnet := s.nics[i].IP, b.network.subnet
	switch {
	case !address.IsValid():
		return nil
	case s.frozen && !subnet.IsValid():
		return fmt.Errorf("%s has the address %s, and its network would have no IPv4: run `up` for all workspaces, with --replace for any whose NICs changed", s.host.Name, address)
	case s.frozen && !subnet.Contains(address):
		return fmt.Errorf("%s has the address %s, outside the new subnet %s: run `up` for all workspaces, with --replace for any whose NICs changed",
			s.host.Name, address, subnet)
	case !subnet.Contains(address) || address == subnet.Addr() || address == b.network.gateway || !subnet.Contains(address.Next()):
		return fmt.Errorf("%s: %s is not an address that a machine can have in subnet %s of network %s: correct it", s.host.Name, address, subnet, b.network.name)
	}
	return b.claim(s, i, address)
}

func (b *addressBook) claimRecorded(s *seat, i int) error {
	if s.nics[i].IP.IsValid() || s.record == nil || i >= len(s.record.NICs) {
		return nil
	}
	recorded := s.record.NICs[i]
	if recorded.Network != b.network.name || !b.network.subnet.Contains(recorded.IP) {
		return nil
	}
	if s.rebuilt && (b.setAside(recorded.IP) || b.holders[recorded.IP] != "") {
		return nil
	}
	if b.reserved(recorded.IP) {
		return fmt.Errorf("%s is in %s.reserved, but %s has it: reserve another, or move %[3]s with `ip:` or `up --replace %[3]s`", recorded.IP, b.network.Key(), s.host.Name)
	}
	return b.claim(s, i, recorded.IP)
}

func (b *addressBook) claim(s *seat, i int, address netip.Addr) error {
	if holder := b.holders[address]; holder != "" {
		return fmt.Errorf("%s and %s would both have %s: give one of them another address", holder, s.host.Name, address)
	}
	b.holders[address], s.nics[i].IP = s.host.Name, address
	return nil
}

func (b *addressBook) claimPreferred(s *seat, i int) error {
	b.claimFree(s, i, 1)
	return nil
}

func (b *addressBook) claimNextFree(s *seat, i int) error {
	if b.claimFree(s, i, 1<<(32-b.network.subnet.Bits())) {
		return nil
	}
	return fmt.Errorf("subnet %s has no address left for %s: set a larger %s.cidr", b.network.subnet, s.host.Name, b.network.Key())
}

// claimFree gives the machines of one `count:` addresses in a row, where it can.
func (b *addressBook) claimFree(s *seat, i int, tries uint64) bool {
	if s.nics[i].IP.IsValid() || s.group == nil {
		return true
	}
	subnet := b.network.subnet
	usable := uint32(max(uint64(1)<<(32-subnet.Bits()), 3) - 2)
	name := s.host.Name
	if s.index > 0 || name == s.group.Name+"-0" {
		name = s.group.Name
	}
	first := number("address", b.network.project, name, strconv.Itoa(i))%usable + s.index
	for try := uint32(0); uint64(try) < tries && !s.nics[i].IP.IsValid(); try++ {
		address := offset(subnet.Addr(), 1+(first+try)%usable)
		mac, taken := b.others[address]
		// A lease that this very machine left behind is no obstacle.
		taken = taken && mac != cmp.Or(s.nics[i].MAC, reservedMAC(b.network.project, address))
		if !taken && b.holders[address] == "" && address != b.network.gateway && !b.setAside(address) {
			b.holders[address], s.nics[i].IP = s.host.Name, address
		}
	}
	return s.nics[i].IP.IsValid()
}

func (b *addressBook) reserved(address netip.Addr) bool {
	return slices.ContainsFunc(b.network.Reserved, func(r spec.AddressRange) bool {
		return r.First.Compare(address) <= 0 && address.Compare(r.Last) <= 0
	})
}

func (b *addressBook) setAside(address netip.Addr) bool {
	return b.reserved(address) || slices.ContainsFunc(b.network.DNS.Records, func(r spec.Record) bool { return r.IP == address })
}

// reservedMAC follows from the address, since dnsmasq withholds an address
// from a new MAC for as long as an old one's lease lasts.
func reservedMAC(project string, address netip.Addr) string {
	return derivedMAC(project, address.String())
}

func assignMACs(project string, seats []*seat) error {
	holders := map[string]string{}
	for _, seat := range seats {
		for _, nic := range seat.nics {
			if holder := holders[nic.MAC]; holder != "" && nic.MAC != "" {
				return fmt.Errorf("%s and %s would both have the MAC %s: give one of them another", holder, seat.host.Name, nic.MAC)
			}
			holders[nic.MAC] = seat.host.Name
		}
	}
	for _, seat := range seats {
		for i := range seat.nics {
			nic := &seat.nics[i]
			if nic.MAC != "" {
				continue
			}
			if nic.MAC = reservedMAC(project, nic.IP); !nic.Subnet.IsValid() || holders[nic.MAC] != "" {
				nic.MAC = derivedMAC(project, seat.host.Name, strconv.Itoa(i))
			}
			holders[nic.MAC] = seat.host.Name
		}
	}
	return nil
}
