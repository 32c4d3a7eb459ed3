package layout

import (
	"encoding/xml"
	"time"

	"libvirt.org/go/libvirtxml"
)

// FailureNamespace is that of the last failure, which is apart from the record so that noting it needs no lock.
const FailureNamespace = "https://virtspace.dev/xmlns/failure"

// LastFailure says when a machine last failed to get ready. It has no message, which may hold a secret.
type LastFailure struct {
	XMLName xml.Name  `xml:"https://virtspace.dev/xmlns/failure failure"`
	Version int       `xml:"version,attr"`
	Time    time.Time `xml:"time,attr"`
	Stage   string    `xml:"stage,attr"`
}

// FailureElement returns the element of <metadata> for a failure.
func FailureElement(stage string, at time.Time) string {
	return marshal(LastFailure{Version: RecordVersion, Time: at.UTC().Truncate(time.Second), Stage: stage})
}

// LastFailureOf is zero if there is none, or one of a newer format.
func LastFailureOf(domain *libvirtxml.Domain) (last LastFailure) {
	if xml.Unmarshal([]byte(findElement(domain.Metadata.XML, FailureNamespace)), &last) != nil || last.Version > RecordVersion {
		return LastFailure{}
	}
	return last
}
