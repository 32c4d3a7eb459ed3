package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/terraform"
	"github.com/virtspace/virtspace/spec"
)

// TerraformOptions say where and with what the Terraform backend runs.
type TerraformOptions struct {
	// Dir holds the export and its state. It defaults to .virtspace/terraform/PROJECT in the project's folder.
	Dir string
	// Engine is a program's name or path. By default it is tofu, or else terraform.
	Engine string
}

// terraformRun is one command's use of an engine.
type terraformRun struct {
	*Client
	project Project
	folder  *terraform.Folder
	runner  *terraform.Runner
	close   func()
}

func (c *Client) openTerraform(ctx context.Context, project Project, names []string, options TerraformOptions) (*terraformRun, error) {
	if len(names) > 0 {
		return nil, errors.New("the Terraform backend works on whole projects: leave out the names, and change the manifest to add or remove a workspace")
	}
	engine, err := terraform.FindEngine(ctx, options.Engine)
	if err != nil {
		return nil, err
	}
	r := &terraformRun{Client: c, project: project}
	if r.folder, err = terraform.Open(cmp.Or(options.Dir, filepath.Join(project.Folder, ".virtspace", "terraform", project.Name))); err != nil {
		return nil, err
	}
	if r.runner, err = engine.In(r.folder); err != nil {
		r.folder.Close()
		return nil, err
	}
	r.close = sync.OnceFunc(func() {
		r.runner.Close()
		r.folder.Close()
	})
	return r, nil
}

// PlanTerraform says what UpTerraform would do. It writes the export, and changes nothing on the host.
func (c *Client) PlanTerraform(ctx context.Context, project Project, manifest *spec.Manifest, options UpOptions, where TerraformOptions) (*Plan, error) {
	r, err := c.openTerraform(ctx, project, options.Names, where)
	if err != nil {
		return nil, err
	}
	defer r.close()
	planned, err := r.planUp(ctx, manifest, options)
	if err != nil {
		return nil, err
	}
	return planned.plan, nil
}

// UpTerraform is Up through OpenTofu or Terraform: it exports the manifest,
// applies the plan that was reviewed, and waits until each workspace is ready.
func (c *Client) UpTerraform(ctx context.Context, project Project, manifest *spec.Manifest, options UpOptions, where TerraformOptions) error {
	r, err := c.openTerraform(ctx, project, options.Names, where)
	if err != nil {
		return err
	}
	defer r.close()
	planned, err := r.planUp(ctx, manifest, options)
	if err != nil {
		return err
	}
	if len(planned.restarted) > 0 && !options.Restart {
		return fmt.Errorf("nothing was changed: the provider can change a domain or its network only by restarting it, and %s would be: "+
			"pass --restart, or see why with `virtspace plan --backend terraform`", namesOf(planned.restarted))
	}
	if err := options.Review.of(planned.plan); err != nil {
		return err
	}
	if err := r.apply(ctx, planned, options.WaitOptions); err != nil {
		return err
	}
	machines, err := c.allMachines(ctx, project)
	if err != nil {
		return err
	}
	r.close() // `down` need not wait for a boot
	if options.NoStart {
		for _, step := range planned.plan.Steps {
			if step.Resource == ResourceWorkspace && step.Action != ActionDelete && !step.Restart {
				c.done(step.Name, map[bool]string{true: "updated", false: "created"}[step.Action == ActionUpdate])
			}
		}
		machines = filter(machines, func(m *machine) bool {
			return slices.ContainsFunc(planned.restarted, func(before *machine) bool { return before.Name == m.Name })
		})
	} else if err := c.startNetworks(ctx, machines); err != nil {
		return err
	}
	return c.bringUpAll(ctx, machines, options.WaitOptions)
}

func (r *terraformRun) planUp(ctx context.Context, manifest *spec.Manifest, options UpOptions) (*terraformPlan, error) {
	if err := terraform.CheckKeys(manifest, true); err != nil {
		return nil, err
	}
	e, err := r.newExporter(r.project, manifest, r.folder, options.Replace)
	if err != nil {
		return nil, err
	}
	defer e.close()
	if err := e.layOut(ctx); err != nil {
		return nil, cmp.Or(e.requireExported(), err)
	}
	if err := e.requireExported(); err != nil {
		return nil, err
	}
	e.warnOfEmulation(e.work)
	// virtspace starts the machines itself: the provider knows no order, and reports
	// an error after each change to a domain that it starts. To take that over for
	// one that it has started is a change too, and so waits for another.
	providerStarts := map[string]bool{}
	for name, remembered := range e.earlier.Machines {
		providerStarts[name] = !remembered.Stopped && e.have(name) != nil && e.stays(name)
	}
	for {
		if err := e.write(ctx, false, func(m *layout.Machine) bool { return !providerStarts[m.Record.Name] }); err != nil {
			return nil, err
		}
		changes, err := r.changes(ctx, false)
		if err != nil {
			return nil, err
		}
		settled := true
		for _, change := range changes {
			if _, name, _ := r.subjectOf(change); change.Type == typeDomain && change.Action == terraform.Update && providerStarts[name] {
				providerStarts[name], settled = false, false
			}
		}
		if settled {
			return r.describe(e.work, changes, options)
		}
	}
}

// DownTerraform destroys all that the state holds. It needs the export, and no manifest.
func (c *Client) DownTerraform(ctx context.Context, project Project, options DownOptions, where TerraformOptions) error {
	r, err := c.openTerraform(ctx, project, options.Names, where)
	if err != nil {
		return err
	}
	defer r.close()
	memory, err := c.memoryOf(r.folder, project)
	if err != nil {
		return err
	}
	w := new(work)
	if w.survey, err = c.survey(ctx); err != nil {
		return err
	}
	if w.existing, err = w.survey.machinesOf(project); err != nil {
		return err
	}
	if err := cmp.Or(w.survey.requireExported(project.Name), w.survey.requireActivePools(memory.Pool)); err != nil {
		return err
	}
	var changes []terraform.Change
	if memory.Project != "" || r.folder.HoldsResources() {
		if changes, err = r.changes(ctx, true); err != nil {
			return err
		}
	}
	planned, err := r.describe(w, changes, UpOptions{NoStart: true})
	if err != nil {
		return err
	}
	if foreign := filter(w.existing, func(m *machine) bool { return !slices.Contains(planned.removed, m) }); len(foreign) > 0 && len(planned.removed) == 0 {
		return r.errNotInState("workspace " + namesOf(foreign))
	}
	if err := options.Review.of(planned.plan); err != nil {
		return err
	}
	return r.apply(ctx, planned, WaitOptions{StopTimeout: options.StopTimeout})
}

func (r *terraformRun) errNotInState(what string) error {
	return fmt.Errorf("%s is on the host, but not in the state in %s: name the folder that it was made from with --dir, or remove it with virsh if that is lost", what, r.folder.Dir)
}

func (r *terraformRun) changes(ctx context.Context, destroy bool) ([]terraform.Change, error) {
	subject := r.runner.Product
	r.report(Event{Kind: EventStage, Subject: subject, Text: "initializing", Detail: r.runner.Version + ", " + r.runner.Path})
	if err := r.runner.Init(ctx); err != nil {
		return nil, err
	}
	r.stage(subject, "planning")
	changes, err := r.runner.Plan(ctx, destroy)
	// A network that was edited by hand is put right by making it anew: the provider sends no updates.
	if at := slices.IndexFunc(changes, func(c terraform.Change) bool { return c.Type == typeNetwork && c.Action == terraform.Update }); at >= 0 {
		changes, err = r.runner.Plan(ctx, destroy, changes[at].Address)
	}
	if err == nil {
		r.done(subject, "planned")
	}
	return changes, err
}

func (r *terraformRun) apply(ctx context.Context, planned *terraformPlan, options WaitOptions) error {
	if len(planned.pending) == 0 {
		return nil
	}
	// The provider would stop them in any order, and takes a paused guest for a stopped one.
	if err := r.shutDownAll(ctx, planned.restarted, options, ""); err != nil {
		return err
	}
	if err := r.releaseRemoved(ctx, planned.removed); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { r.note("waiting for " + r.runner.Product + " to save its state") })()
	return r.runner.Apply(ctx, func(address string, finished bool) {
		step := planned.pending[address]
		if step == nil {
			return
		}
		subject := step.Name
		if step.Resource != ResourceWorkspace {
			subject = string(step.Resource) + " " + subject
		}
		stem := map[Action]string{ActionCreate: "creat", ActionUpdate: "updat", ActionReplace: "replac", ActionDelete: "remov"}[step.Action]
		if !finished {
			r.stage(subject, stem+"ing")
			return
		}
		// A workspace that stays is done once it is ready.
		if step.operations--; step.operations == 0 && (step.Resource != ResourceWorkspace || step.Action == ActionDelete) {
			r.done(subject, stem+"ed")
		}
	})
}

// releaseRemoved stops machines whose disks are about to go, and deletes their
// rotated console logs, which the state knows nothing of.
func (r *terraformRun) releaseRemoved(ctx context.Context, removed []*machine) error {
	refreshed := map[string]bool{}
	for _, m := range removed {
		if err := errors.Join(r.host.CutPower(ctx, m.UUID()), r.host.DropSavedState(ctx, m.UUID())); err != nil {
			return err
		}
		refreshed[m.Build.Pool.Name] = true
	}
	for pool := range refreshed {
		if err := r.host.RefreshPool(ctx, pool, 0); err != nil {
			return err
		}
	}
	s := new(survey)
	if err := s.readPools(ctx, r.host); err != nil {
		return err
	}
	for path, volume := range s.volumes {
		if slices.ContainsFunc(removed, func(m *machine) bool { return strings.HasPrefix(path, m.ConsoleLog().Path()+".") }) {
			if err := r.host.DeleteVolume(ctx, volume); err != nil {
				return err
			}
		}
	}
	return nil
}
