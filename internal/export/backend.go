// Package export hands a project's layout to OpenTofu or Terraform: as a folder to apply by hand, or as a backend.
package export

import (
	"cmp"
	"context"

	"github.com/virtspace/virtspace/internal/boot"
	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/converge"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/networks"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

// Backend is the converge.Backend that works through OpenTofu or Terraform.
type Backend struct {
	Conn  *connection.Conn
	Where Where
}

// Plan says what Up would do. It changes nothing, on the host or in the export's folder.
func (b Backend) Plan(ctx context.Context, project state.Project, manifest *spec.Manifest, options converge.UpOptions) (*plan.Plan, error) {
	r, err := openTerraform(ctx, b.Conn, project, options.Names, b.Where)
	if err != nil {
		return nil, err
	}
	defer r.close()
	if err := r.useDraft(); err != nil {
		return nil, err
	}
	e := newExporter(b.Conn, project, manifest, r.folder, options)
	defer e.close()
	planned, _, err := r.planUp(ctx, e)
	if err != nil {
		return nil, err
	}
	if planned.refusal != nil {
		planned.plan.Notes = append(planned.plan.Notes, planned.refusal.Error())
	}
	return planned.plan, nil
}

// Up exports the manifest,
// applies the plan that was reviewed, and waits until each workspace is ready.
func (b Backend) Up(ctx context.Context, project state.Project, manifest *spec.Manifest, options converge.UpOptions) error {
	var planned *terraformPlan
	var machines []*state.Machine
	// The turn ends before the boots, which `down` need not wait for.
	err := takeTerraformTurn(ctx, b.Conn, project, options.Names, b.Where, func(ctx context.Context, r *terraformRun) (err error) {
		if planned, err = r.up(ctx, manifest, options); err == nil {
			machines, err = state.AllMachines(ctx, b.Conn.Host, project)
		}
		return err
	})
	if err != nil {
		return err
	}
	if options.NoStart {
		for _, step := range planned.plan.Steps {
			if step.Resource == plan.ResourceWorkspace && step.Action != plan.ActionDelete && step.Action != plan.ActionRename && !step.Restart {
				progress.Done(ctx, step.Name, cmp.Or(map[plan.Action]string{plan.ActionUpdate: "updated", plan.ActionStop: "stopped"}[step.Action], "created"))
			}
		}
		machines = state.Filter(machines, func(m *state.Machine) bool { return state.Called(planned.restarted, m.Name) != nil })
	}
	return bringUp(ctx, b.Conn, machines, options.WaitOptions)
}

// bringUp passes over those with `running: false`.
func bringUp(ctx context.Context, c *connection.Conn, machines []*state.Machine, options boot.Options) error {
	machines = state.Filter(machines, func(m *state.Machine) bool { return !m.Stopped })
	var starting []layout.Record
	for _, m := range state.Filter(machines, func(m *state.Machine) bool { return !m.Active() }) {
		starting = append(starting, m.Record)
	}
	if err := networks.StartFor(ctx, c.Host, machines); err != nil {
		return err
	}
	if err := networks.FreeAddresses(ctx, c.Host, starting); err != nil {
		return err
	}
	return boot.BringUpAll(ctx, c, machines, options)
}

// Down destroys all that the state holds. It needs the export, and no manifest.
func (b Backend) Down(ctx context.Context, project state.Project, options converge.DownOptions) error {
	return takeTerraformTurn(ctx, b.Conn, project, options.Names, b.Where, func(ctx context.Context, r *terraformRun) error { return r.down(ctx, options) })
}
