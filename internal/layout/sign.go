package layout

import (
	"fmt"
	"time"

	"libvirt.org/go/libvirtxml"
)

// Sign is the namespace of an element of <metadata> that says something by being there.
type Sign string

// The signs.
const (
	// SignAsleep is in the definition of a machine that idle_stop has stopped, and that a connection is to start again.
	SignAsleep Sign = "https://virtspace.dev/xmlns/asleep"
	// SignLeaving is in a running domain that is about to shut down, and should get no new connections.
	SignLeaving Sign = "https://virtspace.dev/xmlns/leaving"
)

// SignElement returns the element for a sign that is put up then.
func SignElement(now time.Time) string {
	return fmt.Sprintf(`<sign version="%d" time="%s"/>`, RecordVersion, now.UTC().Format(time.RFC3339Nano))
}

// In returns the sign's element, or "" if the domain, which may be nil, has none.
func (s Sign) In(domain *libvirtxml.Domain) string {
	if domain == nil || domain.Metadata == nil {
		return ""
	}
	return findElement(domain.Metadata.XML, string(s))
}
