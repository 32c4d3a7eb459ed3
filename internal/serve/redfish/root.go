package redfish

import (
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/google/uuid"

	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/version"
)

const maker = "virtspace"

func versions(call) (document, error) { return encoded(`{"v1": "` + rootPath + `/"}`), nil }

func serviceRoot(c call) (document, error) {
	root := struct {
		head
		RedfishVersion, UUID, Vendor, Product      string
		Systems, Managers, Chassis, SessionService link
		Links                                      struct{ Sessions link }
	}{
		head: headOf("ServiceRoot", rootPath+"/", "virtspace BMC"), RedfishVersion: "1.6.0", Vendor: maker, Product: "virtspace BMC",
		UUID:    uuid.NewSHA1(uuid.NameSpaceURL, []byte(c.door.address.String())).String(),
		Systems: link{systemsPath}, Managers: link{managersPath}, Chassis: link{chassisPath}, SessionService: link{servicePath},
	}
	root.ID, root.Links.Sessions = "RootService", link{sessionsPath}
	return root, nil
}

func serviceDocument(call) (document, error) {
	text := `{"@odata.context": "` + rootPath + `/$metadata", "value": [{"name": "Service", "kind": "Singleton", "url": "` + rootPath + `/"}`
	for _, at := range []string{systemsPath, managersPath, chassisPath, servicePath, sessionsPath} {
		text += fmt.Sprintf(`, {"name": %q, "kind": "Singleton", "url": %q}`, path.Base(at), at)
	}
	return encoded(text + "]}"), nil
}

func metadata(c call) (document, error) {
	c.header.Set("Content-Type", "application/xml; charset=utf-8")
	text := `<?xml version="1.0" encoding="UTF-8"?><edmx:Edmx xmlns:edmx="http://docs.oasis-open.org/odata/ns/edmx" Version="4.0">`
	refer := func(schema string, namespaces ...string) {
		text += `<edmx:Reference Uri="http://redfish.dmtf.org/schemas/v1/` + schema + `_v1.xml">`
		for _, namespace := range append(namespaces, schema) {
			text += `<edmx:Include Namespace="` + namespace + `"/>`
		}
		text += "</edmx:Reference>"
	}
	for _, schema := range slices.Sorted(maps.Keys(schemaVersions)) {
		if refer(schema, schema+"."+schemaVersions[schema]); !slices.Contains([]string{"ServiceRoot", "SessionService", "SecureBoot"}, schema) {
			refer(schema + "Collection")
		}
	}
	return encoded(text + `<edmx:DataServices><Schema xmlns="http://docs.oasis-open.org/odata/ns/edm" Namespace="Service">` +
		`<EntityContainer Name="Service" Extends="ServiceRoot.v1_5_0.ServiceContainer"/></Schema></edmx:DataServices></edmx:Edmx>`), nil
}

// only is a collection with the caller's machine in it.
func only(schema string, pathOf func(*state.Machine) string) handler {
	return func(c call) (document, error) {
		return collectionOf(schema, path.Dir(pathOf(c.node.Machine)), c.node.BMCName()), nil
	}
}

func readManager(c call) (document, error) {
	m := c.node.Machine
	type links struct{ ManagerForServers, ManagerForChassis []link }
	return struct {
		head
		ManagerType, Model, FirmwareVersion, PowerState string
		Status                                          status
		VirtualMedia                                    link
		Links                                           links
	}{
		headOf("Manager", managerPath(m), "BMC of "+m.Name), "BMC", maker, version.Version, "On", healthy,
		link{managerPath(m) + "/VirtualMedia"}, links{[]link{{systemPath(m)}}, []link{{casePath(m)}}},
	}, nil
}

func readChassis(c call) (document, error) {
	m := c.node.Machine
	type links struct{ ComputerSystems, ManagedBy []link }
	return struct {
		head
		ChassisType, Manufacturer, PowerState string
		Status                                status
		Links                                 links
	}{headOf("Chassis", casePath(m), "Chassis of "+m.Name), "Other", maker, powerOf(m), healthy, links{[]link{{systemPath(m)}}, []link{{managerPath(m)}}}}, nil
}
