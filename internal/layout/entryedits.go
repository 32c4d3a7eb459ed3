package layout

import (
	"cmp"
	"slices"
	"strings"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/spec"
)

// EntryEdit adds or removes one entry.
type EntryEdit struct {
	Entry
	Remove bool
}

// EntryEdits lists what turns one set of entries into another.
func EntryEdits(have, want []Entry) []EntryEdit {
	var edits []EntryEdit
	for _, entry := range Without(have, want) {
		edits = append(edits, EntryEdit{entry, true})
	}
	for _, entry := range Without(want, have) {
		edits = append(edits, EntryEdit{entry, false})
	}
	return edits
}

// Replacing returns the entries that a network has once want takes the place of had, and of whatever clashes with it. Others' stay.
func Replacing(network *libvirtxml.Network, had, want []Entry) []Entry {
	others := slices.DeleteFunc(Without(EntriesOf(network), had), func(entry Entry) bool { return slices.ContainsFunc(want, entry.clashes) })
	return slices.Concat(want, others)
}

// MergeEdits lists each edit once, in the order in which to make them. Reservations
// come before DNS hosts: where an update leaks firewall rules, it does so anew
// for each that follows a DNS host's. Removals make room for additions.
func MergeEdits(some, others []EntryEdit) []EntryEdit {
	edits := slices.Clone(some)
	for _, edit := range others {
		if !slices.Contains(some, edit) {
			edits = append(edits, edit)
		}
	}
	turn := func(edit EntryEdit) (turn int) {
		if edit.MAC == "" {
			turn += 2
		}
		if !edit.Remove {
			turn++
		}
		return turn
	}
	slices.SortStableFunc(edits, func(a, b EntryEdit) int { return cmp.Compare(turn(a), turn(b)) })
	return edits
}

// namesOfLease are those that dnsmasq gives to a leased reservation of that name, as a DNS host lists them.
func namesOfLease(network *libvirtxml.Network, name string) string {
	if network.Domain == nil || network.Domain.Name == "" {
		return name
	}
	return name + "." + network.Domain.Name + " " + name
}

// WithoutLeasedNames leaves out each DNS host that the network lacks, and that a
// reservation among the entries answers for from its machine's first boot. static is as from StaticAddresses.
func WithoutLeasedNames(network *libvirtxml.Network, entries []Entry, static map[string]bool) []Entry {
	var leased []Entry
	for _, entry := range entries {
		if entry.MAC != "" && entry.Names != "" && !static[entry.IP] && !entry.Is6() { // a guest may have that address without a lease
			leased = append(leased, Entry{Network: entry.Network, IP: entry.IP, Names: namesOfLease(network, entry.Names)})
		}
	}
	return Without(entries, Without(leased, EntriesOf(network)))
}

// StaticAddresses are those of the NICs that never ask for their reservation.
func StaticAddresses(manifest *spec.Manifest) map[string]bool {
	static := map[string]bool{}
	for _, group := range manifest.Workspaces {
		for _, host := range group.Hosts {
			for i, nic := range group.NICs {
				if i == 0 {
					nic.IP = cmp.Or(host.IP, nic.IP)
				}
				if nic.IP.IsValid() && nic.Gateway.IsValid() {
					static[nic.IP.String()] = true
				}
			}
		}
	}
	return static
}

// LingeringNames are the DNS hosts of machines that are gone, which a running
// network can keep since no entry wants their names or their address.
func LingeringNames(network *libvirtxml.Network, want []Entry) []Entry {
	taken := map[string]bool{}
	for _, entry := range want {
		for word := range strings.FieldsSeq(entry.IP + " " + entry.Names) {
			taken[word] = true
		}
	}
	return slices.DeleteFunc(EntriesOf(network), func(entry Entry) bool {
		names := strings.Fields(entry.Names)
		ofMachine := entry.MAC == "" && len(names) == 2 && entry.Names == namesOfLease(network, names[1])
		return !ofMachine || taken[entry.IP] || taken[names[0]] || taken[names[1]]
	})
}
