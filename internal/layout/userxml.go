package layout

import (
	"encoding/xml"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"libvirt.org/go/libvirtxml"
)

// mergeUserXML relies on how XML is decoded into a value that is filled in
// already: repeatable elements are added, and single ones merged.
func mergeUserXML(domain *libvirtxml.Domain, text string) error {
	if text == "" {
		return nil
	}
	var alone libvirtxml.Domain
	if err := alone.Unmarshal(text); err != nil {
		return fmt.Errorf("libvirt cannot take it: %w", err)
	}
	if alone.Name != "" || alone.UUID != "" {
		return errors.New("it sets <name> or <uuid>, which virtspace chooses: remove them")
	}
	understood, err := alone.Marshal()
	if err != nil {
		return fmt.Errorf("libvirt cannot take it: %w", err)
	}
	// Decoding drops what it does not know, without a word.
	known := xmlPaths(understood)
	slices.Sort(known)
	for _, given := range xmlPaths(text) {
		if _, found := slices.BinarySearch(known, given); !found {
			return fmt.Errorf("%s is not known as part of libvirt's domain XML, and would be lost: check its spelling, its place and its namespace", given)
		}
	}
	return domain.Unmarshal(text)
}

// xmlPaths lists a document's elements, and its attributes that are not empty or zero, as XPath writes them.
func xmlPaths(document string) (paths []string) {
	decoder, at := xml.NewDecoder(strings.NewReader(document)), "/"
	for {
		token, err := decoder.Token()
		if err != nil {
			return paths
		}
		switch token := token.(type) {
		case xml.StartElement:
			at = path.Join(at, token.Name.Local)
			paths = append(paths, at)
			for _, attribute := range token.Attr {
				if name := attribute.Name; name.Space != "xmlns" && name.Local != "xmlns" && attribute.Value != "" && attribute.Value != "0" {
					paths = append(paths, at+"/@"+name.Local)
				}
			}
		case xml.EndElement:
			at = path.Dir(at)
		}
	}
}
