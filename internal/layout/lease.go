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
	// Renewal tells apart two leases that end in the same second.
	Renewal int64 `xml:"renewal,attr,omitempty"`
	// StandbyRun is set instead, while the machine waits for a job: it is libvirt's id for that run of the domain.
	StandbyRun *int `xml:"standby-run,attr"`
}

func leaseUntil(expires time.Time) lease {
	return lease{Version: RecordVersion, Expires: expires.UTC().Add(time.Second - 1).Truncate(time.Second)}
}

// LeaseElement returns the element of <metadata> for a first lease, which ends then.
func LeaseElement(expires time.Time) string { return marshal(leaseUntil(expires)) }

// RenewedLeaseElement returns the element for a lease that is unlike all of a machine's earlier ones.
func RenewedLeaseElement(now time.Time, ttl time.Duration) string {
	renewed := leaseUntil(now.Add(ttl))
	renewed.Renewal = now.UnixNano()
	return marshal(renewed)
}

// SameLease reports whether a snapshot's definition, which may be nil, holds the lease that the domain has.
func SameLease(domain, saved *libvirtxml.Domain) bool {
	if saved == nil || saved.Metadata == nil {
		return false
	}
	a, b := leaseIn(domain.Metadata.XML), leaseIn(saved.Metadata.XML)
	return a.Expires.Equal(b.Expires) && a.Renewal == b.Renewal
}

// StandbyLeaseElement returns the element for a lease that lasts until the domain stops, or a job renews it.
func StandbyLeaseElement(live *libvirtxml.Domain) string {
	return marshal(lease{Version: RecordVersion, StandbyRun: live.ID})
}

// StandbyOf reports whether a domain has such a lease, and whether that still lasts. live is nil if it has stopped.
func StandbyOf(config, live *libvirtxml.Domain) (has, lasts bool) {
	run := leaseIn(config.Metadata.XML).StandbyRun
	return run != nil, run != nil && live != nil && live.ID != nil && *live.ID == *run
}

// leaseIn is zero, which never expires, for a lease that is absent, damaged or of a newer format.
func leaseIn(metadata string) lease {
	var found lease
	if xml.Unmarshal([]byte(findElement(metadata, LeaseNamespace)), &found) != nil || found.Version > RecordVersion {
		return lease{}
	}
	return found
}

// LeaseOf says when a machine expires. It is zero unless its record has a TTL.
func LeaseOf(domain *libvirtxml.Domain) time.Time {
	if recordIn(domain).TTLSeconds == 0 {
		return time.Time{}
	}
	return leaseIn(domain.Metadata.XML).Expires
}

// NetworkLeaseOf says from when a network may go, once no domain is on it.
func NetworkLeaseOf(network *libvirtxml.Network) time.Time {
	if network.Metadata == nil {
		return time.Time{}
	}
	return leaseIn(network.Metadata.XML).Expires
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
	for _, network := range l.Networks {
		if longest > 0 {
			network.Metadata.XML += LeaseElement(now.Add(longest))
		}
	}
}
