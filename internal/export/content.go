package export

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/store"
	"github.com/virtspace/virtspace/internal/terraform"
	"github.com/virtspace/virtspace/isobuilder"
	"github.com/virtspace/virtspace/spec"
)

// gatherContent finds the images and the tools. An export carries copies of its
// own, since the provider deletes a volume whoever else uses it.
func (e *exporter) gatherContent(ctx context.Context) error {
	images := map[store.SourceID]layout.Image{}
	for g := range e.Manifest.Workspaces {
		group := &e.Manifest.Workspaces[g]
		if len(group.Hosts) == 0 {
			continue
		}
		id := store.SourceIDOf(group, e.facts.Arch)
		found, err := e.imageOf(ctx, group, id, images)
		if err == nil && !group.Agent.Disabled {
			err = e.addTools(id.Arch)
		}
		if err != nil {
			return fmt.Errorf("workspace %s: %w", group.Name, err)
		}
		e.facts.Images[group.Name] = found
	}
	return nil
}

func (e *exporter) addTools(arch spec.Arch) error {
	found, err := e.Tools()
	if err == nil {
		err = found.Require(arch)
	}
	if err != nil || e.facts.Tools != "" {
		return err
	}
	iso, err := isobuilder.Tools(found.Agents)
	e.facts.Tools = layout.ExportedName(e.project, found.Name)
	e.content[terraform.VolumeFile(e.facts.Tools)] = terraform.File{Image: io.NewSectionReader(bytes.NewReader(iso), 0, int64(len(iso)))}
	return err
}

// imageOf prefers what the group was exported with, while its source is the
// same: a URL is not fetched twice, and machines outlive their image's file.
func (e *exporter) imageOf(ctx context.Context, group *spec.Workspace, id store.SourceID, fetched map[store.SourceID]layout.Image) (layout.Image, error) {
	if e.Host == nil && id.Volume != "" {
		return layout.Image{}, fmt.Errorf("%s is on the libvirt host, which cannot be reached", id)
	}
	src, err := store.Identify(ctx, e.Conn, e.Survey, id)
	if err != nil {
		if !slices.ContainsFunc(group.Hosts, func(host spec.Host) bool { return !e.stays(host.Name) }) && !errors.Is(err, libvirt.ErrDisconnected) {
			if built := e.prior[group.Hosts[0].Name].Build.Image; built.Source == path.Base(id.String()) {
				return built, nil
			}
		}
		return layout.Image{}, err
	}
	found, known := fetched[id]
	switch {
	case known:
	case id.Volume != "" && !id.Patched:
		return src.Image, nil
	case id.Path != "": // only its content tells whether it is the same
		if found, err = e.fetch(ctx, src); err != nil {
			return found, err
		}
		fetched[id], known = found, true
	default:
		found = src.Image
	}
	if earlier, reusable := e.earlierImage(group, found.SourceKey, id.Patched); reusable {
		earlier.UEFI = src.Image.UEFI
		return earlier, nil
	}
	if !known && (group.DiscoveryISO != nil || slices.ContainsFunc(group.Hosts, func(host spec.Host) bool { return !e.stays(host.Name) })) {
		found, err = e.fetch(ctx, src)
		fetched[id] = found
	}
	return found, err
}

func (e *exporter) earlierImage(group *spec.Workspace, sourceKey string, patched bool) (layout.Image, bool) {
	for _, host := range group.Hosts {
		record := e.prior[host.Name]
		built := record.Build.Image
		if record.Backend == "" || e.key.Protect(built.SourceKey) != e.key.Protect(sourceKey) || patched != (record.Build.Kind.Installs() && record.Build.Agent) {
			continue
		}
		if e.stays(host.Name) || e.folder.Has(terraform.VolumeFile(built.Path)) {
			built.Path = e.Pool.PathOf(path.Base(built.Path))
			return built, true
		}
	}
	return layout.Image{}, false
}

// fetch checks an image, and adds it to the files to write.
func (e *exporter) fetch(ctx context.Context, src *store.Source) (layout.Image, error) {
	e.closers = append(e.closers, func() {
		// Like `up`, this leaves a download in the cache only for another try.
		if e.folder.Has(terraform.VolumeFile(layout.ExportedName(e.project, src.Name))) {
			_ = src.ForgetDownload() // `image prune` finds what is left
		}
		src.Close()
	})
	content, err := e.open(ctx, src)
	if err != nil {
		return layout.Image{}, err
	}
	name, found := layout.ExportedName(e.project, src.Name), src.Image
	if found.Path = e.Pool.PathOf(name); src.Path != "" {
		// Where the file is, and when it was written, must not show in the export.
		found.Source, found.SourceKey = path.Base(found.Source), layout.Digest("content", src.File.Info.SHA256)
	}
	label, report := src.Label(), progress.Transfer(ctx, src.Label())
	e.content[terraform.VolumeFile(name)] = terraform.File{Image: content, Progress: func(done, total int64) { report("copying", done, total) }}
	e.finishers = append(e.finishers, func() error {
		if !e.folder.Has(terraform.VolumeFile(name)) { // it waits for --replace
			return nil
		}
		if src.File != nil {
			if err := src.File.Unchanged(); err != nil {
				return errors.Join(err, e.folder.Remove(terraform.VolumeFile(name)))
			}
		}
		progress.Done(ctx, label, "in the export")
		return nil
	})
	return found, nil
}

func (e *exporter) open(ctx context.Context, src *store.Source) (*io.SectionReader, error) {
	if src.Stored { // a committed image
		volume := e.Survey.Volumes[src.Image.Path]
		info, err := e.Host.Volumes.Info(ctx, volume)
		return io.NewSectionReader(&store.VolumeReader{Ctx: ctx, Host: e.Host, Volume: volume}, 0, int64(cmp.Or(info.Physical, info.Capacity))), err
	}
	if err := src.Read(ctx, e.Conn, e.Pool); err != nil {
		return nil, err
	}
	if src.Patch != nil {
		return io.NewSectionReader(src.Patch, 0, src.Size), nil
	}
	return io.NewSectionReader(src.File, 0, src.Size), nil
}
