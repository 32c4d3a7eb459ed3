package redfish

import (
	"cmp"
	"encoding/json"
	"net/url"
	"path"
	"strings"

	"github.com/virtspace/virtspace/internal/layout"
)

type action struct {
	Target string `json:"target"`
}

func listMedia(c call) (document, error) { return collectionOf("VirtualMedia", c.URL.Path, "Cd"), nil }

func readMedia(c call) (document, error) {
	type actions struct {
		Insert action `json:"#VirtualMedia.InsertMedia"`
		Eject  action `json:"#VirtualMedia.EjectMedia"`
	}
	at, m := c.URL.Path, c.node.Machine
	media := struct {
		head
		MediaTypes                                  []string
		Image, ImageName                            *string
		ConnectedVia, TransferMethod                string
		Inserted, WriteProtected, VerifyCertificate bool
		Actions                                     actions
	}{
		head: headOf("VirtualMedia", at, "Virtual CD"), MediaTypes: []string{"CD", "DVD"}, ConnectedVia: "NotConnected", TransferMethod: "Upload",
		WriteProtected: true, VerifyCertificate: !c.controller.RulesFor(m).Unverified,
		Actions: actions{action{at + "/Actions/VirtualMedia.InsertMedia"}, action{at + "/Actions/VirtualMedia.EjectMedia"}},
	}
	if drive := layout.MediaDrive(m.Domain.Config); drive != nil && layout.DiskPath(*drive) != "" {
		from := layout.BMCStateOf(m.Domain.Config).MediaURL
		media.Image, media.ImageName, media.ConnectedVia, media.Inserted = &from, new(path.Base(from)), "URI", true
	}
	return media, nil
}

// mediaChange is the body of InsertMedia, and of a PATCH, which is how older clients insert and eject.
type mediaChange struct {
	// Image is null in a PATCH that ejects.
	Image                                                    json.RawMessage
	Inserted, WriteProtected, VerifyCertificate              *bool
	UserName, Password, TransferMethod, TransferProtocolType string
}

// source is empty if the change names none.
func (m mediaChange) source() (string, error) {
	var text string
	if m.Image != nil && json.Unmarshal(m.Image, &text) != nil {
		return "", badRequest("PropertyValueTypeError", "Image must be a URL")
	}
	if text == "" {
		return "", nil
	}
	if protocol := strings.ToLower(m.TransferProtocolType); protocol != "" && !strings.Contains(text, "://") {
		text = protocol + "://" + text
	}
	address, err := url.Parse(text)
	switch {
	case err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https":
		return "", badRequest("PropertyValueFormatError", "Image must be an http:// or https:// URL")
	case m.Inserted != nil && !*m.Inserted, m.WriteProtected != nil && !*m.WriteProtected:
		return "", badRequest("PropertyValueNotInList", "a CD is always Inserted and WriteProtected")
	case m.UserName != "":
		address.User = url.UserPassword(m.UserName, m.Password)
	}
	return address.String(), nil
}

func insertMedia(c call) (document, error) {
	change, err := readRequest[mediaChange](c)
	source, sourceErr := change.source()
	if err != nil || source == "" {
		return nil, cmp.Or(err, sourceErr, badRequest("ActionParameterMissing", "the request lacks Image"))
	}
	return nil, c.changeMedia(change, source)
}

func changeMedia(c call) (document, error) {
	change, err := readRequest[mediaChange](c)
	source, sourceErr := change.source()
	if err = cmp.Or(err, sourceErr); err != nil {
		return nil, err
	}
	return nil, c.changeMedia(change, source)
}

func (c call) changeMedia(change mediaChange, source string) error {
	m := c.node.Machine
	if change.VerifyCertificate != nil {
		if err := c.controller.VerifyMedia(c.Context(), m, *change.VerifyCertificate); err != nil {
			return err
		}
	}
	switch {
	case source != "":
		return c.controller.Insert(c.Context(), m, source)
	case change.Image != nil, change.Inserted != nil && !*change.Inserted:
		return c.controller.Eject(c.Context(), m)
	}
	return nil
}

func ejectMedia(c call) (document, error) {
	if _, err := readRequest[struct{}](c); err != nil {
		return nil, err
	}
	return nil, c.controller.Eject(c.Context(), c.node.Machine)
}
