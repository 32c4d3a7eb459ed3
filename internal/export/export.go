package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/converge"
	"github.com/virtspace/virtspace/internal/doctor"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/observe"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/store"
	"github.com/virtspace/virtspace/internal/terraform"
	"github.com/virtspace/virtspace/spec"
)

// Options are those of Write.
type Options struct {
	// Wait makes an apply wait until each workspace is ready. It needs terraform-provider-virtspace.
	Wait bool
	// NoStart makes an apply start nothing.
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
	if err := terraform.CheckKeys(manifest, options.Wait || options.NoStart); err != nil {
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
	if err := plan.MayDestroy(e.Caller, state.Filter(e.Existing, e.losesADisk)...); err != nil {
		return err
	}
	if c.Host == nil {
		progress.Note(ctx, "libvirt cannot be reached, so this goes by the folder's earlier export, or assumes an empty host with KVM")
	}
	if e.requireExported() != nil {
		progress.Warn(ctx, "", fmt.Sprintf("project %s is up on the libvirt backend, so an apply fails until `virtspace down` has removed it", project.Name))
	}
	if !options.NoStart && slices.ContainsFunc(e.Layout.Machines, func(m *layout.Machine) bool { return e.have(m.Record.Name) != nil && e.stays(m.Record.Name) }) {
		progress.Note(ctx, "note: after changing a VM that it starts, provider 0.9.7 reports an inconsistent .id although the change is made: apply again")
	}
	files, err := e.files(options.Wait, func(*layout.Machine) bool { return options.NoStart })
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

	facts   layout.Facts
	key     layout.HashKey
	ownPool bool
	// bound says that the records name this folder as their origin. Under a chosen name they name none: the state says whose they are.
	bound bool
	// prior has the last known record of each machine, and made those that have left something on the host.
	prior map[string]layout.Record
	made  map[string]bool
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
	if e.Scope, e.Found, err = observe.NewProject(e.Conn, e.wish).ForLayout(ctx); err != nil {
		return err
	}
	e.facts = e.Facts(e.Found)
	if err := e.readFolder(); err != nil {
		return err
	}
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
	e.recall()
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
	return e.Check(ctx)
}

// findInstalled takes a worker that cannot be asked for one that is, so that it is left alone.
func (e *exporter) findInstalled(ctx context.Context) error {
	e.facts.Installed = map[string]bool{}
	for name := range e.prior {
		e.facts.Installed[name] = true
	}
	asked, _, err := observe.Installed(ctx, e.Host, e.Survey, state.Filter(e.Existing, func(m *state.Machine) bool {
		return m.Build.Kind.Installs() && m.Build.Image.Path != e.facts.Images[m.Group].Path
	}))
	maps.Copy(e.facts.Installed, asked)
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
	e.facts.Pool, e.facts.DataDisks = e.Pool, nil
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

// recall decides which machines stay as they were built, and which keep only their addresses.
func (e *exporter) recall() {
	for name, remembered := range e.earlier.Machines {
		record := layout.Record(remembered.Record)
		e.prior[name], e.made[name] = record, e.Host == nil
		for _, volume := range e.Survey.Volumes {
			e.made[name] = e.made[name] || strings.HasPrefix(volume.Name, record.VolumePrefix()+".")
		}
	}
	for _, m := range e.Existing {
		if _, known := e.prior[m.Name]; m.Backend != "" || !known {
			e.prior[m.Name], e.made[m.Name] = m.Record, m.Backend != ""
		}
	}
	e.facts.Records, e.facts.Rebuilt, e.facts.Selected = map[string]layout.Record{}, map[string]bool{}, nil
	e.facts.DiskOrder = map[string][]string{}
	for _, group := range e.Manifest.Workspaces {
		for _, host := range group.Hosts {
			if e.stays(host.Name) {
				e.facts.DiskOrder[host.Name] = e.diskOrderOf(host.Name)
			}
			if record, known := e.prior[host.Name]; known {
				e.facts.Records[host.Name], e.facts.Rebuilt[host.Name] = record, !e.stays(host.Name)
			}
		}
	}
	e.facts.NewID = func(name string) string {
		switch record := e.prior[name]; {
		case e.made[name]:
			return layout.Digest(record.ID)[:12]
		case record.Backend != "":
			return record.ID
		}
		// In a fresh clone, of a machine that has lost its domain, only the configuration tells whose the disks are.
		if configured, _ := layout.ParseExportedName(e.project, e.configured.Machines[name].VolumePrefix+".root.qcow2"); configured.ID != "" {
			if !e.Rebuilt[name] {
				return configured.ID
			}
			return layout.Digest(configured.ID)[:12]
		}
		return layout.Digest(e.project, name)[:12]
	}
}

func (e *exporter) diskOrderOf(name string) []string {
	if have := e.have(name); have != nil {
		return layout.DataDiskNames(have.Domain.Config)
	}
	return e.configured.Machines[name].Disks
}

// losesADisk reports that an apply of the export would destroy one of the machine's.
func (e *exporter) losesADisk(m *state.Machine) bool {
	at := slices.IndexFunc(e.Layout.Machines, func(want *layout.Machine) bool { return want.Record.ID == m.ID })
	return m.Backend != "" && (at < 0 || slices.ContainsFunc(layout.DataDiskNames(m.Domain.Config), func(disk string) bool {
		return !slices.Contains(layout.DataDiskNames(e.Layout.Machines[at].Domain), disk)
	}))
}

func (e *exporter) stays(name string) bool { return e.made[name] && !e.Rebuilt[name] }

func (e *exporter) have(name string) *state.Machine {
	if at := slices.IndexFunc(e.Existing, func(m *state.Machine) bool { return m.Name == name && m.Backend != "" }); at >= 0 {
		return e.Existing[at]
	}
	return nil
}

// settle completes a machine's layout, and refuses what the provider cannot do to one that exists.
func (e *exporter) settle(ctx context.Context, m *layout.Machine) error {
	name := m.Record.Name
	rebuild := fmt.Sprintf("undo the change, or rebuild it with --replace %s, which destroys its disks", name)
	if len(m.Deferred) > 0 {
		return fmt.Errorf("%s changed, and only a new machine can take that: %s", m.Deferred[0].Field, rebuild)
	}
	m.ExportBlank()
	have := e.have(name)
	if !e.stays(name) {
		return nil
	}
	domainType := e.configured.Machines[name].DomainType
	if have != nil {
		domainType = have.Domain.Config.Type
	}
	if (have != nil || e.Host == nil) && domainType != "" && domainType != m.Domain.Type {
		return fmt.Errorf("accel changes the domain's type from %s to %s, for which the provider removes the domain with its firmware and TPM state: set accel as it was, or rebuild it with --replace %s",
			domainType, m.Domain.Type, name)
	}
	for i, volume := range append([]layout.Volume{m.Root}, m.Data...) {
		size := e.earlier.Machines[name].Disks[volume.Name.String()]
		if stored, exists := e.Survey.Volumes[volume.Path()]; exists {
			info, err := e.Host.Volumes.Info(ctx, stored)
			if err != nil {
				return err
			}
			size = info.Capacity
		} else if e.Host != nil {
			size = 0
		}
		switch field := strings.TrimSuffix("disks."+volume.Name.Disk, "s."); {
		case i == 0 && volume.Size == 0:
			m.Root.Size = cmp.Or(size, layout.DiskSize(max(uint64(spec.DefaultDisk), m.Record.Build.Image.Size)))
		case size != 0 && size != volume.Size:
			return fmt.Errorf("%s changes from %s to %s, and the provider cannot resize a volume: %s", field, spec.Size(size), spec.Size(volume.Size), rebuild)
		}
	}
	return nil
}

// files are all that the export consists of. stopped says which machines an apply does not start.
func (e *exporter) files(wait bool, stopped func(*layout.Machine) bool) ([]terraform.File, error) {
	socket := e.earlier.Socket
	if e.Host != nil {
		socket = e.Host.Socket()
	}
	root := terraform.Root{
		URI: e.Config.URI, Socket: socket, Jump: e.Config.Jump, Pool: e.Pool, OwnPool: e.ownPool, Wait: wait, Layout: e.Layout,
		Stopped: map[string]bool{}, Moves: e.moves, KeyVolume: e.keyVolume(),
	}
	memory := terraform.Memory{
		Project: e.project, Host: hostDigest(e.Conn), Socket: socket, Arch: e.facts.Arch, KVM: e.facts.KVM,
		Pool: e.Pool, OwnPool: e.ownPool, Machines: map[string]terraform.Remembered{},
	}
	files := []terraform.File{{Path: terraform.VolumeFile(e.keyVolume()), Content: e.key}}
	for _, m := range e.Layout.Machines {
		remembered := terraform.Remembered{Record: terraform.RecordText(m.Record), Stopped: stopped(m), Disks: map[string]uint64{}}
		for _, volume := range append([]layout.Volume{m.Root}, m.Data...) {
			remembered.Disks[volume.Name.String()] = volume.Size
		}
		memory.Machines[m.Record.Name], root.Stopped[m.Record.Name] = remembered, remembered.Stopped
		own, err := e.filesOf(m)
		if err != nil {
			return nil, fmt.Errorf("workspace %s: %w", m.Record.Name, err)
		}
		files = append(files, own...)
	}
	configuration, err := root.Files()
	return slices.Concat(files, configuration, []terraform.File{memory.File()}), err
}

func (e *exporter) write(ctx context.Context, files []terraform.File) error {
	left, err := e.folder.Write(ctx, files)
	if err != nil {
		return err
	}
	for _, name := range left {
		progress.Note(ctx, name+" has changes of yours, and is left as it is")
	}
	for _, finish := range e.finishers {
		if err := finish(); err != nil {
			return err
		}
	}
	return nil
}

func (e *exporter) filesOf(m *layout.Machine) (files []terraform.File, err error) {
	for _, shared := range m.Record.ExportedContent() {
		// An older image or agent is not among the content, and stays while it is used.
		name := terraform.VolumeFile(shared)
		files = append(files, terraform.File{Path: name, Image: e.content[name].Image, Progress: e.content[name].Progress})
	}
	if m.Settings != nil {
		files = append(files, terraform.File{Path: terraform.VolumeFile(m.Settings.Path()), Content: e.settingsFile(m)})
	}
	if m.Seed == nil {
		return files, nil
	}
	seed, err := store.SeedOf(e.Conn, m)
	return append(files, terraform.File{Path: terraform.VolumeFile(m.Seed.Path()), Content: seed}), err
}

// requireExported refuses to let Terraform at what virtspace itself owns.
func requireExported(s *state.Survey, project string) error {
	if slices.ContainsFunc(s.OwnNetworks(project), func(n *libvirt.Network) bool { return layout.NetworkBackend(n.Config) == "" }) ||
		slices.ContainsFunc(s.Machines, func(m *state.Machine) bool { return m.Project == project && m.Backend == "" }) {
		return fmt.Errorf("project %s is up on the libvirt backend, and Terraform cannot take it over: leave out --backend, or use another project name", project)
	}
	return nil
}
