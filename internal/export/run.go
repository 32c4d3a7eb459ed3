package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/virtspace/virtspace/internal/assist"
	"github.com/virtspace/virtspace/internal/boot"
	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/converge"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/lock"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/store"
	"github.com/virtspace/virtspace/internal/terraform"
	"github.com/virtspace/virtspace/spec"
)

// Where say where and with what the Terraform backend runs.
type Where struct {
	// Dir holds the export and its state. It defaults to .virtspace/terraform/PROJECT in the project's folder.
	Dir string
	// Engine is a program's name or path. By default it is tofu, or else terraform.
	Engine string
}

// terraformRun is one command's use of an engine.
type terraformRun struct {
	*connection.Conn
	project state.Project
	folder  *terraform.Folder
	runner  *terraform.Runner
	// provider is lent to the engine.
	provider *terraform.LentProvider
	// draft and draftRunner are set where the plan is made aside, so that the folder stays as it is.
	draft       *terraform.Folder
	draftRunner *terraform.Runner
}

func openTerraform(ctx context.Context, c *connection.Conn, project state.Project, names []string, options Where) (*terraformRun, error) {
	if len(names) > 0 {
		return nil, errors.New("the Terraform backend works on whole projects: leave out the names, and change the manifest to add or remove a workspace")
	}
	engine, err := terraform.FindEngine(ctx, options.Engine)
	if err != nil {
		return nil, err
	}
	r := &terraformRun{Conn: c, project: project}
	if r.folder, err = terraform.Open(cmp.Or(options.Dir, filepath.Join(project.Folder, ".virtspace", "terraform", project.Name))); err != nil {
		return nil, err
	}
	if r.provider, err = terraform.LendProvider(c.Config.Provider()); err != nil {
		r.folder.Close()
		return nil, err
	}
	if r.runner, err = engine.In(r.folder, r.provider); err != nil {
		r.provider.Close()
		r.folder.Close()
		return nil, err
	}
	return r, nil
}

func (r *terraformRun) close() {
	if r.draft != nil {
		r.draft.Close()
	}
	r.runner.Close()
	r.provider.Close()
	r.folder.Close()
}

// takeTerraformTurn takes the project's lock first, which is waited for, and then the folder's, which is not.
func takeTerraformTurn(ctx context.Context, c *connection.Conn, project state.Project, names []string, where Where, work func(context.Context, *terraformRun) error) error {
	return lock.With(ctx, c.Host, state.ProjectLock(project.Name), func(ctx context.Context) error {
		r, err := openTerraform(ctx, c, project, names, where)
		if err != nil {
			return err
		}
		defer r.close()
		return work(ctx, r)
	})
}

// useDraft moves the planning out of the folder.
func (r *terraformRun) useDraft() (err error) {
	if r.draft, err = r.folder.Draft(); err == nil {
		r.draftRunner, err = r.runner.In(r.draft, r.provider)
	}
	return err
}

// propose makes files what the next plan is made from. Until that is confirmed, the folder keeps
// its export: one that was left there would be carried out by the next apply, whoever runs it.
func (r *terraformRun) propose(ctx context.Context, files []terraform.File) error {
	if r.draft == nil {
		if unchanged, err := r.folder.Holds(files); unchanged || err != nil {
			return err
		}
		if err := r.useDraft(); err != nil {
			return err
		}
	}
	_, err := r.draft.Write(ctx, files)
	return err
}

// up plans, asks, and only then writes the export and applies it.
func (r *terraformRun) up(ctx context.Context, manifest *spec.Manifest, options converge.UpOptions) (*terraformPlan, error) {
	e := newExporter(r.Conn, r.project, manifest, r.folder, options)
	defer e.close()
	planned, files, err := r.planUp(ctx, e)
	if err != nil {
		return nil, err
	}
	if planned.refusal != nil {
		return nil, planned.refusal
	}
	if blocked := state.Filter(planned.updated, func(m *state.Machine) bool { return len(m.Snapshots) > 0 }); len(blocked) > 0 {
		return nil, fmt.Errorf("nothing was changed: the provider cannot change a domain that has snapshots, as %s has: remove them with `virsh snapshot-delete`", state.NamesOf(blocked))
	}
	if len(planned.restarted) > 0 && !options.Restart {
		return nil, fmt.Errorf("nothing was changed: the provider can change a domain or its network only by restarting it, and %s would be: "+
			"pass --restart, or see why with `virtspace plan --backend terraform`", state.NamesOf(planned.restarted))
	}
	if planned.interrupted != "" {
		return nil, fmt.Errorf("nothing was changed: network %s must restart, which costs its guests a moment's traffic: pass --restart", planned.interrupted)
	}
	if err := options.Review.Of(planned.plan); err != nil {
		return nil, err
	}
	waves := planned.waves(e.Layout, plan.NewTurns(e.Manifest))
	if err := r.awaitRestarted(ctx, e, planned, options.WaitOptions); err != nil {
		return nil, err
	}
	// This comes first, since a guest that does not shut down calls the whole plan off. The
	// engine would stop them in any order.
	if err := boot.ShutDownOrNone(ctx, r.Host, waves[0], options.WaitOptions); err != nil {
		return nil, err
	}
	if err := e.write(ctx, files); err != nil {
		return nil, err
	}
	if r.draft != nil {
		if err := r.runner.TakeOver(ctx, r.draftRunner); err != nil {
			return nil, err
		}
	}
	if len(waves) > 1 {
		return planned, r.roll(ctx, e, planned, waves, options.WaitOptions)
	}
	return planned, r.apply(ctx, planned)
}

func (r *terraformRun) planUp(ctx context.Context, e *exporter) (*terraformPlan, []terraform.File, error) {
	if err := terraform.CheckKeys(e.wish.Manifest); err != nil {
		return nil, nil, err
	}
	if err := e.layOut(ctx); err != nil {
		if e.Scope != nil {
			err = cmp.Or(e.requireExported(), err)
		}
		return nil, nil, err
	}
	if err := e.requireExported(); err != nil {
		return nil, nil, err
	}
	e.WarnOfEmulation(ctx)
	files, err := e.files(false, true) // virtspace starts the machines itself, and can say why one is not ready
	if err != nil {
		return nil, nil, err
	}
	if err := r.propose(ctx, files); err != nil {
		return nil, nil, err
	}
	changes, err := r.changes(ctx, false)
	if err != nil {
		return nil, nil, err
	}
	planned, err := r.describe(ctx, changes, occasion{e.Survey, e.Existing, e.Layout.Machines, e.Layout.Networks, e.wish, e.handover})
	if err == nil {
		planned.refusal = cmp.Or(plan.MayDestroy(e.Caller, planned.harmed...), e.handover.Refusal)
	}
	return planned, files, err
}

func (r *terraformRun) down(ctx context.Context, options converge.DownOptions) error {
	s, err := state.ReadFresh(ctx, r.Conn)
	if err != nil {
		return err
	}
	memory, err := memoryOf(r.Conn, r.folder, r.project, s)
	if err != nil {
		return err
	}
	existing, err := s.MachinesOf(state.CallerOf(r.project))
	if err != nil {
		return err
	}
	if err := cmp.Or(requireExported(s, r.project.Name), requireActivePools(s, memory.Pool)); err != nil {
		return err
	}
	var changes []terraform.Change
	if memory.Project != "" || r.folder.HoldsResources() {
		if changes, err = r.changes(ctx, true); err != nil {
			return err
		}
	}
	markers := plan.KeepMarkers(s, existing, options.Manifest)
	honourExportedKeep(s, r.project.Name, memory)
	planned, err := r.describe(ctx, changes, occasion{Survey: s, existing: existing, wish: plan.Wish{Caller: state.CallerOf(r.project), NoStart: true}})
	if err != nil {
		return err
	}
	if foreign := state.Filter(existing, func(m *state.Machine) bool { return !slices.Contains(planned.removed, m) }); len(foreign) > 0 && len(planned.removed) == 0 {
		return r.errNotInState("workspace " + state.NamesOf(foreign))
	}
	if err := plan.MayDestroy(state.CallerOf(r.project), planned.harmed...); err != nil {
		return err
	}
	if err := options.Review.Of(planned.plan); err != nil {
		return err
	}
	if err := boot.ShutDownOrNone(ctx, r.Host, planned.survivors, boot.Options{StopTimeout: options.StopTimeout, Force: options.Force}); err != nil {
		return err
	}
	for _, marker := range markers {
		if err := store.CreateRaw(ctx, r.Host, marker, 0); err != nil {
			return err
		}
	}
	if err := r.apply(ctx, planned); err != nil || !memory.OwnPool {
		return err
	}
	return assist.DropPool(ctx, r.Host, memory.Pool.Name) // an earlier destroy may have left it for a kept disk
}

func (r *terraformRun) errNotInState(what string) error {
	return fmt.Errorf("%s is on the host, but not in the state in %s: name the folder that it was made from with --dir, or remove it with virsh if that is lost", what, r.folder.Dir)
}

func (r *terraformRun) changes(ctx context.Context, destroy bool) ([]terraform.Change, error) {
	runner, subject := cmp.Or(r.draftRunner, r.runner), r.runner.Product
	progress.Report(ctx, progress.Event{Kind: progress.EventStage, Subject: subject, Text: "initializing", Detail: r.runner.Version + ", " + r.runner.Path})
	if err := runner.Init(ctx); err != nil {
		return nil, err
	}
	progress.Stage(ctx, subject, "planning")
	changes, err := runner.Plan(ctx, terraform.PlanOptions{Destroy: destroy})
	// A network that was edited by hand is put right by making it anew: the provider sends no updates.
	var edited []string
	for _, change := range changes {
		if change.Type == typeNetwork && change.Action == terraform.Update {
			edited = append(edited, change.Address)
		}
	}
	if len(edited) > 0 {
		changes, err = runner.Plan(ctx, terraform.PlanOptions{Destroy: destroy, Replace: edited})
	}
	if err == nil {
		progress.Done(ctx, subject, "planned")
	}
	return changes, err
}

func (r *terraformRun) apply(ctx context.Context, planned *terraformPlan) error {
	if len(planned.pending) == 0 {
		return nil
	}
	if err := r.releaseRemoved(ctx, planned.removed); err != nil {
		return err
	}
	return r.applySaved(ctx, planned)
}

func (r *terraformRun) applySaved(ctx context.Context, planned *terraformPlan) error {
	defer context.AfterFunc(ctx, func() { progress.Note(ctx, "waiting for "+r.runner.Product+" to save its state") })()
	return r.runner.Apply(ctx, func(address string, finished bool) {
		step := planned.pending[address]
		if step == nil {
			return
		}
		subject := step.Name
		if step.Resource != plan.ResourceWorkspace {
			subject = string(step.Resource) + " " + subject
		}
		stem := map[plan.Action]string{plan.ActionCreate: "creat", plan.ActionUpdate: "updat", plan.ActionReplace: "replac", plan.ActionDelete: "remov"}[step.Action]
		if stem = cmp.Or(stem, "updat"); !finished {
			progress.Stage(ctx, subject, stem+"ing")
			return
		}
		// A workspace that stays is done once it is ready.
		if step.operations--; step.operations == 0 && (step.Resource != plan.ResourceWorkspace || step.Action == plan.ActionDelete) {
			progress.Done(ctx, subject, stem+"ed")
		}
	})
}

// releaseRemoved stops the machines that still run, which write only to what is about to go, and
// deletes snapshots and console logs, which the state knows nothing of.
func (r *terraformRun) releaseRemoved(ctx context.Context, removed []*state.Machine) error {
	folders := map[string]bool{}
	for _, m := range removed {
		if err := errors.Join(r.Host.Power.Cut(ctx, m.UUID()), r.Host.Power.DropSavedState(ctx, m.UUID())); err != nil {
			return err
		}
		for _, snapshot := range m.Snapshots { // the provider cannot remove a domain that has any
			if err := r.Host.Snapshots.Delete(ctx, m.UUID(), snapshot.Name); err != nil {
				return err
			}
		}
		folders[path.Dir(cmp.Or(layout.ConsoleLogOf(m.Current()), m.Root().Path()))] = true
	}
	for folder := range folders {
		if _, err := store.RefreshFolder(ctx, r.Conn, folder); err != nil {
			return err
		}
	}
	s := new(state.Survey)
	if err := s.ReadPools(ctx, r.Host); err != nil {
		return err
	}
	for _, log := range s.ExportedLogs() {
		if slices.ContainsFunc(removed, func(m *state.Machine) bool { return m.Project == log.Parsed.Project && m.ID == log.Parsed.ID }) {
			if err := store.DeleteVolume(ctx, r.Host, log.Volume); err != nil {
				return err
			}
		}
	}
	return nil
}
