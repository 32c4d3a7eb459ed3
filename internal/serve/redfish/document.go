package redfish

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/virtspace/virtspace/internal/fault"
	"github.com/virtspace/virtspace/internal/libvirt"
)

// document is the body of an answer.
type document interface{ isDocument() }

// encoded is one that is ready to be sent.
type encoded []byte

func (encoded) isDocument() {}

func encode(d document) []byte {
	if ready, is := d.(encoded); is {
		return ready
	}
	text, err := json.Marshal(d)
	if err != nil {
		panic(err) // these types hold only text and numbers
	}
	return text
}

// schemaVersions are those of DMTF's schemas that the resources follow.
var schemaVersions = map[string]string{
	"ServiceRoot": "v1_5_0", "SessionService": "v1_1_0", "Session": "v1_1_0", "ComputerSystem": "v1_13_0", "SecureBoot": "v1_1_0",
	"Processor": "v1_3_0", "Memory": "v1_6_0", "EthernetInterface": "v1_4_0", "Storage": "v1_4_0", "Drive": "v1_4_0",
	"Manager": "v1_5_0", "Chassis": "v1_8_0", "VirtualMedia": "v1_4_0",
}

type link struct {
	Path string `json:"@odata.id"`
}

// head is how each resource starts.
type head struct {
	link
	Type string `json:"@odata.type"`
	ID   string `json:"Id,omitempty"`
	Name string
}

func (head) isDocument() {}

func headOf(schema, at, name string) head {
	return head{link{at}, fmt.Sprintf("#%s.%s.%[1]s", schema, schemaVersions[schema]), path.Base(at), name}
}

type collection struct {
	head
	Members []link
	Count   int `json:"Members@odata.count"`
}

func collectionOf(schema, at string, ids ...string) collection {
	c := collection{head{link: link{at}, Type: fmt.Sprintf("#%sCollection.%[1]sCollection", schema), Name: schema + " Collection"}, []link{}, len(ids)}
	for _, id := range ids {
		c.Members = append(c.Members, link{at + "/" + id})
	}
	return c
}

type status struct{ State, Health string }

var healthy = status{"Enabled", "OK"}

// problem is an error as Redfish reports it. message is a key of DMTF's Base registry.
type problem struct {
	status  int
	message string
	error
}

func (*problem) isDocument() {}

var errMissing = &problem{http.StatusNotFound, "ResourceMissingAtURI", errors.New("there is no such resource")}

func badRequest(message, format string, args ...any) error {
	return &problem{http.StatusBadRequest, message, fmt.Errorf(format, args...)}
}

func problemOf(err error) *problem {
	if known, is := errors.AsType[*problem](err); is {
		return known
	}
	switch {
	case errors.Is(err, libvirt.ErrDisconnected):
		return &problem{http.StatusServiceUnavailable, "ServiceTemporarilyUnavailable", err}
	case errors.Is(err, fault.ErrNotReady):
		return &problem{http.StatusConflict, "ResourceInUse", err}
	case errors.Is(err, fault.ErrRefused):
		return &problem{http.StatusBadRequest, "GeneralError", err}
	}
	return &problem{http.StatusInternalServerError, "InternalError", err}
}

// MarshalJSON implements json.Marshaler.
func (p *problem) MarshalJSON() ([]byte, error) {
	type info struct {
		MessageID string `json:"MessageId"`
		Message   string
	}
	var body struct {
		Error struct {
			Code    string `json:"code"`
			Message string `json:"message"`
			More    []info `json:"@Message.ExtendedInfo"`
		} `json:"error"`
	}
	id := "Base.1.16." + p.message
	body.Error.Code, body.Error.Message, body.Error.More = id, p.Error(), []info{{id, p.Error()}}
	return json.Marshal(body)
}

// request is the body of one.
type request interface {
	resetRequest | systemChange | secureBootChange | mediaChange | login | struct{}
}

// readRequest refuses a property that it does not know, rather than pass over it.
func readRequest[T request](c call) (body T, err error) {
	_ = c.connection.SetReadDeadline(time.Now().Add(30 * time.Second)) // both fail only for a client that has gone
	text, err := io.ReadAll(c.Body)
	_ = c.connection.SetReadDeadline(time.Time{})
	if errors.As(err, new(*http.MaxBytesError)) {
		return body, &problem{http.StatusRequestEntityTooLarge, "PayloadTooLarge", fmt.Errorf("the request is over the limit of %d bytes", largestRequest)}
	}
	if err != nil || len(bytes.TrimSpace(text)) == 0 {
		return body, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	switch err := decoder.Decode(&body); {
	case err == nil:
		return body, nil
	case strings.HasPrefix(err.Error(), "json: unknown field"):
		return body, badRequest("PropertyUnknown", "%s cannot be set here", strings.TrimPrefix(err.Error(), "json: unknown field "))
	default:
		return body, badRequest("MalformedJSON", "the request cannot be read: %v", err)
	}
}

// oneOf refuses a value that is not in the list.
func oneOf[T ~string](property string, value T, allowed []T) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return badRequest("PropertyValueNotInList", "%s is %.40q, and must be one of %v", property, value, allowed)
}
