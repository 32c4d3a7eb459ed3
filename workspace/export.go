package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/terraform"
	"github.com/virtspace/virtspace/spec"
)

// ExportOptions are those of ExportTerraform.
type ExportOptions struct {
	// Wait makes an apply wait until each workspace is ready. It needs terraform-provider-virtspace.
	Wait bool
	// NoStart makes an apply start nothing.
	NoStart bool
	// Replace names workspaces that the next apply is to rebuild from their image.
	Replace []string
}

// ExportTerraform writes a root module for OpenTofu or Terraform into dir, and
// changes nothing on the host. If there is no daemon to ask, it goes by the
// folder's earlier export, or else assumes an empty host like this machine.
func ExportTerraform(ctx context.Context, config Config, project Project, manifest *spec.Manifest, dir string, options ExportOptions) error {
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
	c, err := Connect(ctx, config)
	switch {
	case errors.Is(err, libvirt.ErrDisconnected):
		c = newClient(config)
		c.note("libvirt cannot be reached, so this goes by the folder's earlier export, or assumes an empty host with KVM")
	case err != nil:
		return err
	default:
		defer c.Close()
	}
	e, err := c.newExporter(project, manifest, folder, options.Replace)
	if err != nil {
		return err
	}
	defer e.close()
	if err := e.layOut(ctx); err != nil {
		return err
	}
	if e.requireExported() != nil {
		c.warn("", fmt.Sprintf("project %s is up on the libvirt backend, so an apply fails until `virtspace down` has removed it", project.Name))
	}
	if !options.NoStart && slices.ContainsFunc(e.jobs, func(j *job) bool { return j.have != nil && !j.create }) {
		c.note("note: after changing a VM that it starts, provider 0.9.7 reports an inconsistent .id although the change is made: apply again")
	}
	return e.write(ctx, options.Wait, func(*layout.Machine) bool { return options.NoStart })
}

// exporter lays a project out for Terraform. The host says what exists; the
// folder's earlier export supplies the ids and addresses of what does not.
type exporter struct {
	*planner
	*work
	folder  *terraform.Folder
	earlier terraform.Memory

	facts   layout.Facts
	ownPool bool
	// prior has the last known record of each machine, and made those that have left something on the host.
	prior map[string]layout.Record
	made  map[string]bool
	// content are the files of images and tools, by path; finishers run once they are written.
	content   map[string]terraform.File
	finishers []func() error
	closers   []func()
}

func (c *Client) newExporter(project Project, manifest *spec.Manifest, folder *terraform.Folder, replace []string) (*exporter, error) {
	earlier, err := c.memoryOf(folder, project)
	return &exporter{
		planner: c.newPlanner(project, manifest, UpOptions{Replace: replace}), work: &work{plan: new(Plan), survey: new(survey)},
		folder: folder, earlier: earlier, prior: map[string]layout.Record{}, made: map[string]bool{}, content: map[string]terraform.File{},
	}, err
}

func (c *Client) hostDigest() string { return layout.Digest("host", c.config.URI) }

// memoryOf refuses a folder whose state is about something else, which an apply would destroy or forget.
func (c *Client) memoryOf(folder *terraform.Folder, project Project) (terraform.Memory, error) {
	memory, err := folder.Memory()
	switch other := memory.Project != project.Name || memory.Host != c.hostDigest(); {
	case err != nil, memory.Project == "", !other:
		return memory, err
	case !folder.HoldsResources():
		return terraform.Memory{}, nil
	case memory.Project != project.Name:
		return memory, fmt.Errorf("the state in %s holds project %s: use another folder for %s", folder.Dir, memory.Project, project.Name)
	}
	return memory, fmt.Errorf("the state in %s was made with another libvirt URI: pass that one with -c, or use another folder for this host", folder.Dir)
}

func (e *exporter) close() {
	e.planner.close()
	for _, closer := range e.closers {
		closer()
	}
}

// requireExported refuses a project that virtspace itself has put on the host.
func (e *exporter) requireExported() error { return e.survey.requireExported(e.project.Name) }

func (e *exporter) layOut(ctx context.Context) (err error) {
	if e.facts, err = e.factsToRender(ctx, e.work); err != nil {
		return err
	}
	if e.facts.Backend = terraform.Backend; !e.project.NamedByFolder {
		e.facts.Origin = layout.Origin{} // nothing depends on it, and the export is then the same everywhere
	}
	if e.host == nil && e.earlier.Project != "" {
		e.facts.Arch, e.facts.KVM = e.earlier.Arch, e.earlier.KVM
	}
	if err := e.choosePool(); err != nil {
		return err
	}
	e.recall()
	if err := e.gatherContent(ctx); err != nil {
		return err
	}
	if e.layout, err = layout.Build(e.manifest, e.facts); err != nil {
		return err
	}
	var problems []error
	for i, m := range e.layout.Machines {
		err := e.settle(ctx, m)
		if before := e.layout.Machines[max(i-1, 0)]; err == nil && len(problems) == 0 && before.Spec == m.Spec && before.Root.Size != m.Root.Size {
			err = fmt.Errorf("its disk would be %s and that of %s %s, and an export has one size for both: set disk", spec.Size(m.Root.Size), before.Record.Name, spec.Size(before.Root.Size))
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("workspace %s: %w", m.Record.Name, err))
		}
	}
	if len(problems) > 0 || e.host == nil {
		return errors.Join(problems...)
	}
	return e.checkHost(ctx, e.work)
}

// choosePool takes the pool if the host has it. A missing one is not made under
// its own name, since destroy would then remove it from under other projects.
func (e *exporter) choosePool() error {
	own := layout.Pool{Name: e.pool.Name + "-" + e.project.Name, Path: e.pool.Path + "-" + e.project.Name}
	inOwn := slices.ContainsFunc(e.existing, func(m *machine) bool { return m.Backend != "" && m.Build.Pool == own })
	switch {
	case e.host == nil && slices.Contains([]string{e.pool.Name, own.Name}, e.earlier.Pool.Name):
		e.pool, e.ownPool = e.earlier.Pool, e.earlier.OwnPool
	case inOwn, e.earlier.Pool == own, e.survey.pool(e.pool.Name) == nil:
		e.pool, e.ownPool = own, true
	}
	e.facts.Pool, e.facts.DataDisks = e.pool, nil
	return e.survey.requireActivePools(e.pool, e.earlier.Pool)
}

// requireActivePools comes before any plan, which would take their volumes for gone and forget them.
func (s *survey) requireActivePools(pools ...layout.Pool) error {
	for _, pool := range pools {
		if found := s.pool(pool.Name); found != nil && !found.Active {
			return fmt.Errorf("pool %s is not active, so the provider cannot see its volumes: run `virsh pool-start %[1]s`", pool.Name)
		}
	}
	return nil
}

// recall decides which machines stay as they were built, and which keep only their addresses.
func (e *exporter) recall() {
	for name, remembered := range e.earlier.Machines {
		record := layout.Record(remembered.Record)
		e.prior[name], e.made[name] = record, e.host == nil
		for _, volume := range e.survey.volumes {
			e.made[name] = e.made[name] || strings.HasPrefix(volume.Name, record.VolumePrefix()+".")
		}
	}
	for _, m := range e.existing {
		if _, known := e.prior[m.Name]; m.Backend != "" || !known {
			e.prior[m.Name], e.made[m.Name] = m.Record, m.Backend != ""
		}
	}
	e.facts.Records, e.facts.Rebuilt, e.facts.Selected = map[string]layout.Record{}, map[string]bool{}, nil
	for _, group := range e.manifest.Workspaces {
		for _, host := range group.Hosts {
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
		return layout.Digest(e.project.Name, name)[:12]
	}
}

func (e *exporter) stays(name string) bool { return e.made[name] && !e.rebuilt[name] }

func (e *exporter) have(name string) *machine {
	if at := slices.IndexFunc(e.existing, func(m *machine) bool { return m.Name == name && m.Backend != "" }); at >= 0 {
		return e.existing[at]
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
	if e.jobs = append(e.jobs, &job{want: m, have: have, create: !e.stays(name)}); !e.stays(name) {
		return nil
	}
	if have != nil && have.domain.Config.Type != m.Domain.Type {
		return fmt.Errorf("accel changes the domain's type from %s to %s, for which the provider removes the domain with its firmware and TPM state: set accel as it was, or rebuild it with --replace %s",
			have.domain.Config.Type, m.Domain.Type, name)
	}
	for i, volume := range append([]layout.Volume{m.Root}, m.Data...) {
		size := e.earlier.Machines[name].Disks[volume.Name.String()]
		if stored, exists := e.survey.volumes[volume.Path()]; exists {
			info, err := e.host.VolumeInfo(ctx, stored)
			if err != nil {
				return err
			}
			size = info.Capacity
		} else if e.host != nil {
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

// write puts the export in its folder. stopped says which machines an apply does not start.
func (e *exporter) write(ctx context.Context, wait bool, stopped func(*layout.Machine) bool) error {
	root := terraform.Root{URI: e.config.URI, Jump: e.config.Jump, Pool: e.pool, OwnPool: e.ownPool, Wait: wait, Layout: e.layout, Stopped: map[string]bool{}}
	memory := terraform.Memory{
		Project: e.project.Name, Host: e.hostDigest(), Arch: e.facts.Arch, KVM: e.facts.KVM,
		Pool: e.pool, OwnPool: e.ownPool, Machines: map[string]terraform.Remembered{},
	}
	var files []terraform.File
	for _, m := range e.layout.Machines {
		remembered := terraform.Remembered{Record: terraform.RecordText(m.Record), Stopped: stopped(m), Disks: map[string]uint64{}}
		for _, volume := range append([]layout.Volume{m.Root}, m.Data...) {
			remembered.Disks[volume.Name.String()] = volume.Size
		}
		memory.Machines[m.Record.Name], root.Stopped[m.Record.Name] = remembered, remembered.Stopped
		own, err := e.filesOf(m)
		if err != nil {
			return fmt.Errorf("workspace %s: %w", m.Record.Name, err)
		}
		files = append(files, own...)
	}
	configuration, err := root.Files()
	if err != nil {
		return err
	}
	left, err := e.folder.Write(ctx, slices.Concat(files, configuration, []terraform.File{memory.File()}))
	if err != nil {
		return err
	}
	for _, name := range left {
		e.note(name + " has changes of yours, and is left as it is")
	}
	for _, finish := range e.finishers {
		if err := finish(); err != nil {
			return err
		}
	}
	e.finishers = nil
	return nil
}

func (e *exporter) filesOf(m *layout.Machine) (files []terraform.File, err error) {
	for _, shared := range m.Record.ExportedContent() {
		// An older image or agent is not among the content, and stays while it is used.
		name := terraform.VolumeFile(shared)
		files = append(files, terraform.File{Path: name, Image: e.content[name].Image, Progress: e.content[name].Progress})
	}
	if m.Settings != nil {
		const sector = 4096
		padding := make([]byte, sector-len(m.SettingsContent)%sector)
		files = append(files, terraform.File{Path: terraform.VolumeFile(m.Settings.Path()), Content: slices.Concat(m.SettingsContent, padding)})
	}
	if m.Seed == nil {
		return files, nil
	}
	seed, err := e.seedOf(m)
	return append(files, terraform.File{Path: terraform.VolumeFile(m.Seed.Path()), Content: seed}), err
}
