package layout

import (
	"encoding/xml"
	"time"

	"libvirt.org/go/libvirtxml"
)

// LeaseNamespace is that of a lease, which is apart from the record so that renewing needs no lock.
const LeaseNamespace = "https://virtspace.dev/xmlns/lease"

type lease struct {
	XMLName xml.Name  `xml:"https://virtspace.dev/xmlns/lease lease"`
	Version int       `xml:"version,attr"`
	Expires time.Time `xml:"expires,attr"`
}

// LeaseElement returns the element of <metadata> for a lease that ends then.
func LeaseElement(expires time.Time) string {
	return marshal(lease{Version: RecordVersion, Expires: expires.UTC().Add(time.Second - 1).Truncate(time.Second)})
}

// leaseIn is zero, which never expires, for a lease that is absent, damaged or of a newer format.
func leaseIn(metadata string) time.Time {
	var found lease
	if xml.Unmarshal([]byte(findElement(metadata, LeaseNamespace)), &found) != nil || found.Version > RecordVersion {
		return time.Time{}
	}
	return found.Expires
}

// LeaseOf says when a machine expires. It is zero unless its record has a TTL.
func LeaseOf(domain *libvirtxml.Domain) time.Time {
	if recordIn(domain).TTLSeconds == 0 {
		return time.Time{}
	}
	return leaseIn(domain.Metadata.XML)
}

// NetworkLeaseOf says from when a network may go, once no domain is on it.
func NetworkLeaseOf(network *libvirtxml.Network) time.Time {
	if network.Metadata == nil {
		return time.Time{}
	}
	return leaseIn(network.Metadata.XML)
}

// TTL is how long the machine lives after each renewal; zero is for ever.
func (r Record) TTL() time.Duration { return time.Duration(r.TTLSeconds) * time.Second }

// addLeases puts them in the definitions, so that nothing exists for a moment without one.
func (l *Layout) addLeases(now time.Time) {
	var longest time.Duration
	for _, m := range l.Machines {
		if ttl := m.Record.TTL(); ttl > 0 && !m.Unchangeable {
			m.Domain.Metadata.XML += LeaseElement(now.Add(ttl))
			longest = max(longest, ttl)
		}
	}
	if l.Network != nil && longest > 0 {
		l.Network.Metadata.XML += LeaseElement(now.Add(longest))
	}
}
