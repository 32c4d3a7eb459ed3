package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/converge"
	"github.com/virtspace/virtspace/internal/doctor"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/observe"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/terraform"
	"github.com/virtspace/virtspace/spec"
)

// Options are those of Write.
type Options struct {
	// Wait makes an apply wait until each workspace is ready.
	Wait bool
	// NoStart leaves it to others to start and stop the machines.
	NoStart bool
	// Replace names workspaces that the next apply is to rebuild from their image.
	Replace []string
	// TakeOver makes the next apply record this folder as the origin.
	TakeOver bool
}

// Write writes a root module for OpenTofu or Terraform into dir, and
// changes nothing on the host. If there is no daemon to ask, it goes by the
// folder's earlier export, and in a new folder assumes an empty host like this machine.
func Write(ctx context.Context, config connection.Config, project state.Project, manifest *spec.Manifest, dir string, options Options) error {
	if options.Wait && options.NoStart {
		return errors.New("--wait and --no-start rule each other out: drop one")
	}
	if err := terraform.CheckKeys(manifest); err != nil {
		return err
	}
	folder, err := terraform.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	c, err := connection.Open(ctx, config)
	switch {
	case errors.Is(err, libvirt.ErrDisconnected):
		c = connection.Offline(config)
	case err != nil:
		return err
	default:
		defer c.Close()
	}
	e := newExporter(c, project, manifest, folder, converge.UpOptions{Replace: options.Replace, TakeOver: options.TakeOver})
	defer e.close()
	if err := e.layOut(ctx); err != nil {
		return err
	}
	if err := cmp.Or(plan.MayDestroy(e.Caller, state.Filter(e.Existing, e.losesADisk)...), e.handover.Refusal); err != nil {
		return err
	}
	if c.Host == nil {
		progress.Note(ctx, "libvirt cannot be reached, so this goes by the folder's earlier export, or assumes an empty host with KVM")
	}
	if e.requireExported() != nil {
		progress.Warn(ctx, "", fmt.Sprintf("project %s is up on the libvirt backend, so an apply fails until `virtspace down` has removed it", project.Name))
	}
	for _, m := range e.Layout.Machines {
		for _, change := range m.Deferred {
			progress.Warn(ctx, m.Record.Name, fmt.Sprintf("%s changed, which waits for --replace %s; that destroys its disks, but for kept ones", change.Field, m.Record.Name))
		}
		for _, doubt := range e.handover.Asks[m.Record.Name] {
			progress.Warn(ctx, m.Record.Name, doubt)
		}
	}
	files, err := e.files(options.Wait, options.NoStart)
	if err != nil {
		return err
	}
	return e.write(ctx, files)
}

// exporter lays a project out for Terraform. The host says what exists; the
// folder's earlier export supplies the ids and addresses of what does not.
type exporter struct {
	doctor.Target
	project    string
	wish       plan.Wish
	folder     *terraform.Folder
	earlier    terraform.Memory
	configured terraform.Configured
	moves      terraform.Moves

	facts    layout.Facts
	handover plan.Handover
	key      layout.HashKey
	ownPool  bool
	// bound says that the records name this folder as their origin. Under a chosen name they name none: the state says whose they are.
	bound bool
	// prior has the last known record of each machine, and made those that have left something on the host.
	prior map[string]layout.Record
	made  map[string]bool
	// orderOnHost is that of each machine's data disks, as far as the host tells it.
	orderOnHost map[string][]string
	// content are the files of images and tools, by path; finishers run once they are written.
	content   map[string]terraform.File
	finishers []func() error
	closers   []func()
}

func newExporter(c *connection.Conn, project state.Project, manifest *spec.Manifest, folder *terraform.Folder, options converge.UpOptions) *exporter {
	return &exporter{
		Target: doctor.Target{Conn: c}, project: project.Name, wish: converge.WishOf(project, manifest, options),
		folder: folder, bound: project.NamedByFolder, prior: map[string]layout.Record{}, made: map[string]bool{}, content: map[string]terraform.File{},
	}
}

func (e *exporter) close() {
	for _, closer := range e.closers {
		closer()
	}
}

// requireExported refuses a project that virtspace itself has put on the host.
func (e *exporter) requireExported() error { return requireExported(e.Survey, e.project) }

func (e *exporter) layOut(ctx context.Context) (err error) {
	if e.Scope, e.Found, err = observe.NewProject(e.Conn, e.wish).ForHandover(ctx); err != nil {
		return err
	}
	if err := cmp.Or(e.readFolder(), e.requireHostFor(e.Manifest)); err != nil {
		return err
	}
	honourExportedKeep(e.Survey, e.project, e.earlier)
	e.facts = e.Facts(e.Found)
	if e.facts.Backend = terraform.Backend; !e.bound {
		e.facts.Origin = layout.Origin{}
	}
	if e.Host == nil && e.earlier.Project != "" {
		e.facts.Arch, e.facts.KVM = e.earlier.Arch, e.earlier.KVM
	}
	if err := e.choosePool(); err != nil {
		return err
	}
	if e.key, err = e.findKey(ctx); err != nil {
		return err
	}
	if err := e.recall(); err != nil {
		return err
	}
	e.useKey()
	if err := e.gatherContent(ctx); err != nil {
		return err
	}
	if err := e.findInstalled(ctx); err != nil {
		return err
	}
	if e.Layout, err = layout.Build(e.Manifest, e.facts); err != nil {
		return err
	}
	var problems []error
	for _, m := range e.Layout.Machines {
		if err := e.settle(ctx, m); err != nil {
			problems = append(problems, fmt.Errorf("workspace %s: %w", m.Record.Name, err))
		}
	}
	if len(problems) > 0 || e.Host == nil {
		return errors.Join(problems...)
	}
	e.handover = plan.HandOver(e.Scope, e.Found, e.Layout)
	return e.Check(ctx)
}

// findInstalled takes a worker that cannot be asked for one that is, so that it is left alone.
func (e *exporter) findInstalled(ctx context.Context) error {
	e.facts.Installed = map[string]bool{}
	for name := range e.prior {
		e.facts.Installed[name] = true
	}
	asked, installing, err := observe.Installed(ctx, e.Host, e.Survey, state.Filter(e.Existing, func(m *state.Machine) bool {
		return m.Build.Kind.Installs() && m.Build.Image.Path != e.facts.Images[m.Group].Path
	}))
	maps.Copy(e.facts.Installed, asked)
	for _, m := range state.Filter(e.Existing, func(m *state.Machine) bool { return installing[m.Name] && !e.Restart }) {
		e.facts.Installed[m.Name] = true
		progress.Warn(ctx, m.Name, "it is in the midst of an install, so it keeps its ISO; --replace "+m.Name+" starts it anew")
	}
	return err
}

// choosePool takes the pool if the host has it. A missing one is not made under
// its own name, since destroy would then remove it from under other projects.
func (e *exporter) choosePool() error {
	own := layout.Pool{Name: e.Pool.Name + "-" + e.project, Path: e.Pool.Path + "-" + e.project}
	inOwn := slices.ContainsFunc(e.Existing, func(m *state.Machine) bool { return m.Backend != "" && m.Build.Pool == own })
	for _, configured := range e.configured.Machines {
		inOwn = inOwn || path.Dir(configured.Base) == own.Path
	}
	switch {
	case e.Host == nil && slices.Contains([]string{e.Pool.Name, own.Name}, e.earlier.Pool.Name):
		e.Pool, e.ownPool = e.earlier.Pool, e.earlier.OwnPool
	case inOwn, e.earlier.Pool == own, e.Survey.Pool(e.Pool.Name) == nil:
		e.Pool, e.ownPool = own, true
	}
	e.facts.Pool = e.Pool
	return requireActivePools(e.Survey, e.Pool, e.earlier.Pool)
}

// requireActivePools comes before any plan, which would take their volumes for gone and forget them.
func requireActivePools(s *state.Survey, pools ...layout.Pool) error {
	for _, pool := range pools {
		if found := s.Pool(pool.Name); found != nil && !found.Active {
			return fmt.Errorf("pool %s is not active, so the provider cannot see its volumes: run `virsh pool-start %[1]s`", pool.Name)
		}
	}
	return nil
}

// losesADisk reports that an apply of the export would destroy one of the machine's.
func (e *exporter) losesADisk(m *state.Machine) bool {
	at := slices.IndexFunc(e.Layout.Machines, func(want *layout.Machine) bool { return want.Record.ID == m.ID })
	return m.Backend != "" && (at < 0 || slices.ContainsFunc(layout.DataDiskNames(m.Domain.Config), func(disk string) bool {
		return !slices.Contains(layout.DataDiskNames(e.Layout.Machines[at].Domain), disk) &&
			!slices.ContainsFunc(e.facts.DataDisks, func(v layout.Volume) bool { return v.Keep && v.Name.Machine == m.Name && v.Name.Disk == disk })
	}))
}

func (e *exporter) stays(name string) bool { return e.made[name] && !e.Rebuilt[name] }

func (e *exporter) have(name string) *state.Machine {
	if m := e.Have(name); m != nil && m.Backend != "" {
		return m
	}
	return nil
}

// requireExported refuses to let Terraform at what virtspace itself owns.
func requireExported(s *state.Survey, project string) error {
	if slices.ContainsFunc(s.OwnNetworks(project), func(n *libvirt.Network) bool { return layout.NetworkBackend(n.Config) == "" }) ||
		slices.ContainsFunc(s.Machines, func(m *state.Machine) bool { return m.Project == project && m.Backend == "" }) {
		return fmt.Errorf("project %s is up on the libvirt backend, and Terraform cannot take it over: leave out --backend, or use another project name", project)
	}
	return nil
}

// settle completes a machine's layout, and refuses what the providers cannot do to one that exists.
func (e *exporter) settle(ctx context.Context, m *layout.Machine) error {
	name := m.Record.Name
	for _, change := range m.Deferred {
		// An export has one pool, and must describe each machine whole.
		if m.Unchangeable || change.Field == "pool" {
			return fmt.Errorf("%s changes from %s to %s, and only a new machine can take that: undo the change, or rebuild it with --replace %s, which destroys its disks but for kept ones",
				change.Field, change.From, change.To, name)
		}
	}
	m.ExportBlank()
	e.chooseKey(m)
	if have, domainType := e.have(name), e.configuredOf(name).DomainType; e.stays(name) && (have != nil || e.Host == nil) {
		if have != nil {
			domainType = have.Domain.Config.Type
		}
		if domainType != "" && domainType != m.Domain.Type {
			return fmt.Errorf("accel changes the domain's type from %s to %s, for which the provider removes the domain with its firmware and TPM state: set accel as it was, or rebuild it with --replace %s",
				domainType, m.Domain.Type, name)
		}
	}
	return e.settleDisks(ctx, m)
}

// chooseKey gives a new machine a place of its own in the state, if a renamed one still has that of its name.
func (e *exporter) chooseKey(m *layout.Machine) {
	if e.have(m.Record.Name) != nil { // the memory may be of an export that was never applied
		return
	}
	for name, other := range e.prior {
		if name != m.Record.Name && other.StateKey() == m.Record.StateKey() {
			m.Record.BackendKey = m.Record.Name + "_" + m.Record.ID
			layout.SetRecord(m.Domain, m.Record)
		}
	}
}
