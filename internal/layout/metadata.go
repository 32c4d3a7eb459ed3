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
	// Name is its key under `networks:`.
	Name string `xml:"name,attr,omitempty"`
	// These are its `boot:`, which dnsmasq's options do not tell plainly.
	BootScript   string `xml:"boot-script,attr,omitempty"`
	BootFile     string `xml:"boot-file,attr,omitempty"`
	BootUEFIFile string `xml:"boot-uefi-file,attr,omitempty"`
	BootServer   string `xml:"boot-server,attr,omitempty"`
	TFTPRoot     string `xml:"tftp-root,attr,omitempty"`
}

func (n *projectNetwork) record() networkRecord {
	record := networkRecord{
		Version: RecordVersion, Project: n.project, Backend: n.backend, Name: n.Name,
		BootScript: n.Boot.Script, BootFile: n.Boot.File, BootUEFIFile: n.Boot.UEFIFile, TFTPRoot: n.Boot.TFTPRoot,
	}
	if n.Boot.Server.IsValid() {
		record.BootServer = n.Boot.Server.String()
	}
	return record
}

func networkRecordOf(network *libvirtxml.Network) (record networkRecord) {
	if network.Metadata != nil {
		_ = xml.Unmarshal([]byte(findElement(network.Metadata.XML, networkNamespace)), &record) // it may have none
	}
	return record
}

// NetworkBackend names the tool that owns a project's network; it is empty for virtspace itself.
func NetworkBackend(network *libvirtxml.Network) string { return networkRecordOf(network).Backend }

// DeclaredAs is the key of a project's own network under `networks:`. It is empty for the default one.
func DeclaredAs(network *libvirtxml.Network) string { return networkRecordOf(network).Name }

// NetworkOwner returns the project that a network belongs to, or "".
func NetworkOwner(network *libvirtxml.Network) (string, error) {
	if network.Metadata == nil {
		return "", nil
	}
	project, err := readOwner(findElement(network.Metadata.XML, networkNamespace), "network "+network.Name, RecordVersion)
	if network.Name != OwnNetworkName(project, DeclaredAs(network)) {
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

func marshal[T Record | hostKeys | networkRecord | lease | LastFailure | BMCState](element T) string {
	text, err := xml.Marshal(element)
	if err != nil {
		panic(err) // these types hold only text and numbers
	}
	return string(text)
}
