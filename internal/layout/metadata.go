package layout

import (
	"encoding/xml"
	"strings"

	"libvirt.org/go/libvirtxml"
)

type networkRecord struct {
	XMLName xml.Name `xml:"https://virtspace.dev/xmlns/network network"`
	Version int      `xml:"version,attr"`
	Project string   `xml:"project,attr"`
	Backend string   `xml:"backend,attr,omitempty"`
}

// NetworkBackend names the tool that owns a project's network; it is empty for virtspace itself.
func NetworkBackend(network *libvirtxml.Network) string {
	var record networkRecord
	if network.Metadata != nil {
		_ = xml.Unmarshal([]byte(findElement(network.Metadata.XML, networkNamespace)), &record) // without a record there is no backend
	}
	return record.Backend
}

// NetworkOwner returns the project that a network belongs to, or "".
func NetworkOwner(network *libvirtxml.Network) (string, error) {
	if network.Metadata == nil {
		return "", nil
	}
	project, err := readOwner(findElement(network.Metadata.XML, networkNamespace), "network "+network.Name, RecordVersion)
	if network.Name != NetworkName(project) {
		return "", nil // a copy
	}
	return project, err
}

// readOwner reads the two attributes that every format, also a later one, has.
func readOwner(element, object string, readable int) (project string, err error) {
	var head struct {
		Version int    `xml:"version,attr"`
		Project string `xml:"project,attr"`
	}
	if xml.Unmarshal([]byte(element), &head) == nil && head.Version > readable {
		err = &NewerRecordError{object, head.Project, head.Version, readable}
	}
	return head.Project, err
}

// findElement returns the text of the child of <metadata> that is in a namespace.
func findElement(children, namespace string) string {
	decoder := xml.NewDecoder(strings.NewReader(children))
	for {
		from := decoder.InputOffset()
		token, err := decoder.Token()
		if err != nil {
			return ""
		}
		if start, ok := token.(xml.StartElement); ok {
			if decoder.Skip() != nil {
				return ""
			}
			if start.Name.Space == namespace {
				return children[from:decoder.InputOffset()]
			}
		}
	}
}

func marshal[T Record | hostKeys | networkRecord | lease | LastFailure](element T) string {
	text, err := xml.Marshal(element)
	if err != nil {
		panic(err) // these types hold only text and numbers
	}
	return string(text)
}
