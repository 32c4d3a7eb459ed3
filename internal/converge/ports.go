package converge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/virtspace/virtspace/internal/deadline"
	"github.com/virtspace/virtspace/internal/doctor"
	"github.com/virtspace/virtspace/internal/fault"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

const howToServe = "no `virtspace serve` runs on the host\n" +
	"fix: run it there, or start its service with `sudo systemd-sysusers && sudo systemctl enable --now virtspace`"

// awaitServing ends an `up` whose manifest needs `virtspace serve`. It calls a port open only once that listens on it.
func awaitServing(ctx context.Context, host *libvirt.Host, project state.Project, manifest *spec.Manifest, names []string) error {
	if !slices.ContainsFunc(manifest.Workspaces, func(w spec.Workspace) bool { return len(w.Ports) > 0 || w.IdleStop > 0 || w.BMC != nil }) {
		return nil
	}
	machines, err := state.AllMachines(ctx, host, project)
	if len(names) > 0 {
		machines = state.Named(machines, names)
	}
	endpoints, groups := endpointsOf(machines)
	idles := slices.ContainsFunc(machines, func(m *state.Machine) bool { return m.IdleSeconds > 0 })
	if err != nil || len(endpoints) == 0 && !idles {
		return err
	}
	const patience = 15 * time.Second
	for began := time.Now(); ; {
		serving, err := state.ReadServing(ctx, host)
		closed := slices.DeleteFunc(slices.Clone(endpoints), func(e layout.Endpoint) bool {
			return serving.Listens(e, project.Name) || serving.Listens(e, layout.BMCs)
		})
		switch {
		case errors.Is(err, libvirt.ErrDisconnected) || ctx.Err() != nil:
			return cmp.Or(err, context.Cause(ctx))
		case err != nil:
			progress.Warn(ctx, "", "the host does not show whether `virtspace serve` runs, which `ports`, `bmc` and `idle_stop` take: "+err.Error())
		case !serving.Runs && len(endpoints) > 0:
			what := map[bool]string{true: "the ports", false: "the BMCs"}[slices.ContainsFunc(machines, func(m *state.Machine) bool { return len(m.Ports) > 0 })]
			progress.Warn(ctx, "", what+" stay closed, since "+howToServe)
		case !serving.Runs:
			progress.Warn(ctx, "", "idle_stop stops nothing, since "+howToServe)
		case len(closed) == 0:
			for _, endpoint := range endpoints {
				progress.Note(ctx, fmt.Sprintf("port %s is open, for %s", endpoint, strings.Join(groups[endpoint], ", ")))
			}
		case time.Since(began) > patience:
			return errClosed(ctx, host, closed[0])
		default:
			_ = deadline.Sleep(ctx, 200*time.Millisecond) // the next round sees that ctx has ended
			continue
		}
		return nil
	}
}

// endpointsOf lists each once, with the entries under `workspaces:` that it leads to.
func endpointsOf(machines []*state.Machine) (endpoints []layout.Endpoint, groups map[layout.Endpoint][]string) {
	groups = map[layout.Endpoint][]string{}
	for _, m := range machines {
		for i, endpoint := range m.Endpoints() {
			if groups[endpoint] == nil {
				endpoints = append(endpoints, endpoint)
			}
			if group := map[bool]string{true: "the BMCs of "}[i >= len(m.Ports)] + m.Group; !slices.Contains(groups[endpoint], group) {
				groups[endpoint] = append(groups[endpoint], group)
			}
		}
	}
	return endpoints, groups
}

func errClosed(ctx context.Context, host *libvirt.Host, endpoint layout.Endpoint) error {
	listeners, _ := doctor.ReadListeners(ctx, host) // without them the cause is only guessed
	cause := "its log says why (`journalctl -u virtspace`)"
	if holder := listeners.Holder(endpoint); holder != "" {
		cause = "it is taken by " + holder
	} else if endpoint.Listen.Port() < 1024 {
		cause = "a port below 1024 takes root, or the service; " + cause
	}
	return fault.NotReady(fmt.Errorf("`virtspace serve` has not opened port %s: %s", endpoint, cause))
}
