package state

import (
	"context"
	"slices"
	"strings"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
)

// Serving is what the host shows of `virtspace serve`.
type Serving struct {
	// Autostarts says that it runs with the host, and so starts workspaces in their order.
	Runs, Autostarts bool
	ports            []string
}

// ReadServing works on a remote host too.
func ReadServing(ctx context.Context, host *libvirt.Host) (serving Serving, err error) {
	tables, err := host.Pools.ReadFiles(ctx, "/proc/net", "unix")
	if err != nil {
		return serving, err
	}
	for name := range strings.FieldsSeq(tables[0]) {
		serving.Autostarts = serving.Autostarts || name == layout.AutostartSocket
		if strings.HasPrefix(name, layout.PortSocketPrefix) {
			serving.ports = append(serving.ports, name)
		} else if name == layout.ServeSocket && !host.Session() || strings.HasPrefix(name, layout.SessionServeSocket) && host.Session() {
			serving.Runs = true
		}
	}
	return serving, nil
}

// Listens reports that it has an endpoint open for that project, or for any if that is empty.
func (s Serving) Listens(endpoint layout.Endpoint, project string) bool {
	wanted := layout.PortSocket(endpoint, project)
	return slices.ContainsFunc(s.ports, func(name string) bool { return strings.HasPrefix(name, wanted) })
}
