package export

import (
	"context"
	"fmt"
	"slices"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/store"
	"github.com/virtspace/virtspace/internal/terraform"
)

// files are all that the export consists of.
func (e *exporter) files(wait, noStart bool) ([]terraform.File, error) {
	socket := e.earlier.Socket
	if e.Host != nil {
		socket = e.Host.Socket()
	}
	root := terraform.Root{
		URI: e.Config.URI, Socket: socket, Jump: e.Config.Jump, Pool: e.Pool, OwnPool: e.ownPool, Wait: wait, NoStart: noStart, Layout: e.Layout,
		Moves: e.moves, KeyVolume: e.keyVolume(), Static: layout.StaticAddresses(e.Manifest),
	}
	memory := terraform.Memory{
		Project: e.project, Host: hostDigest(e.Conn), Socket: socket, Arch: e.facts.Arch, KVM: e.facts.KVM,
		Pool: e.Pool, OwnPool: e.ownPool, Machines: map[string]terraform.Remembered{},
	}
	e.describeDisks(&root, &memory)
	files := []terraform.File{{Path: terraform.VolumeFile(e.keyVolume()), Content: e.key}}
	for _, m := range e.Layout.Machines {
		remembered := terraform.Remembered{Record: terraform.RecordText(m.Record), Disks: map[string]uint64{}}
		for _, volume := range append([]layout.Volume{m.Root}, m.Data...) {
			remembered.Disks[volume.Name.String()] = volume.Size
		}
		memory.Machines[m.Record.Name] = remembered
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
