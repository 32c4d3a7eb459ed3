package workspace

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/virtspace/virtspace/internal/image"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/terraform"
	"github.com/virtspace/virtspace/isobuilder"
	"github.com/virtspace/virtspace/spec"
)

// gatherContent finds the images and the tools. An export carries copies of its
// own, since the provider deletes a volume whoever else uses it.
func (e *exporter) gatherContent(ctx context.Context) error {
	images := map[sourceID]layout.Image{}
	for g := range e.manifest.Workspaces {
		group := &e.manifest.Workspaces[g]
		if len(group.Hosts) == 0 {
			continue
		}
		id := sourceIDOf(group, e.facts.Arch)
		found, err := e.imageOf(ctx, group, id, images)
		if err == nil && !group.Agent.Disabled {
			err = e.addTools(id.arch)
		}
		if err != nil {
			return fmt.Errorf("workspace %s: %w", group.Name, err)
		}
		e.facts.Images[group.Name] = found
	}
	return nil
}

func (e *exporter) addTools(arch spec.Arch) error {
	found, err := e.tools()
	if err == nil {
		err = found.require(arch)
	}
	if err != nil || e.facts.Tools != "" {
		return err
	}
	iso, err := isobuilder.Tools(found.agents)
	e.facts.Tools = layout.ExportedName(e.project.Name, found.name)
	e.content[terraform.VolumeFile(e.facts.Tools)] = terraform.File{Image: io.NewSectionReader(bytes.NewReader(iso), 0, int64(len(iso)))}
	return err
}

// imageOf prefers what the group was exported with, while its source is the
// same: a URL is not fetched twice, and machines outlive their image's file.
func (e *exporter) imageOf(ctx context.Context, group *spec.Workspace, id sourceID, fetched map[sourceID]layout.Image) (layout.Image, error) {
	if e.host == nil && id.Volume != "" {
		return layout.Image{}, fmt.Errorf("%s is on the libvirt host, which cannot be reached", id)
	}
	src, err := e.identify(ctx, e.survey, id)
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
	case id.Volume != "" && !id.patched:
		return src.image, nil
	case id.Path != "": // only its content tells whether it is the same
		if found, err = e.fetch(ctx, src); err != nil {
			return found, err
		}
		fetched[id], known = found, true
	default:
		found = src.image
	}
	if earlier, reusable := e.earlierImage(group, found.SourceKey, id.patched); reusable {
		earlier.UEFI = src.image.UEFI
		return earlier, nil
	}
	if !known {
		found, err = e.fetch(ctx, src)
		fetched[id] = found
	}
	return found, err
}

func (e *exporter) earlierImage(group *spec.Workspace, sourceKey string, patched bool) (layout.Image, bool) {
	for _, host := range group.Hosts {
		record := e.prior[host.Name]
		built := record.Build.Image
		if record.Backend == "" || built.SourceKey != sourceKey || patched != (record.Build.Kind == layout.KindDiscovery && record.Build.Agent) {
			continue
		}
		if e.stays(host.Name) || e.folder.Has(terraform.VolumeFile(built.Path)) {
			built.Path = e.pool.PathOf(path.Base(built.Path))
			return built, true
		}
	}
	return layout.Image{}, false
}

// fetch checks an image, and adds it to the files to write.
func (e *exporter) fetch(ctx context.Context, src *source) (layout.Image, error) {
	e.closers = append(e.closers, src.close)
	content, err := e.open(ctx, src)
	if err != nil {
		return layout.Image{}, err
	}
	name, found := layout.ExportedName(e.project.Name, src.name), src.image
	if found.Path = e.pool.PathOf(name); src.Path != "" {
		// Where the file is, and when it was written, must not show in the export.
		found.Source, found.SourceKey = path.Base(found.Source), layout.Digest("content", src.file.Info.SHA256)
	}
	label, report := src.label(), e.transferOf(src.label())
	e.content[terraform.VolumeFile(name)] = terraform.File{Image: content, Progress: func(done, total int64) { report("copying", done, total) }}
	e.finishers = append(e.finishers, func() error {
		if src.file != nil {
			if err := src.file.Unchanged(); err != nil {
				return errors.Join(err, e.folder.Remove(terraform.VolumeFile(name)))
			}
		}
		e.done(label, "in the export")
		return nil
	})
	return found, nil
}

func (e *exporter) open(ctx context.Context, src *source) (*io.SectionReader, error) {
	if src.stored { // a committed image
		volume := e.survey.volumes[src.image.Path]
		info, err := e.host.VolumeInfo(ctx, volume)
		return io.NewSectionReader(&volumeReader{ctx: ctx, host: e.host, volume: volume}, 0, int64(cmp.Or(info.Physical, info.Capacity))), err
	}
	file := src.Path
	if src.download.URL != "" {
		downloaded, err := image.Download(ctx, src.download, e.config.CacheDir, e.transferOf(src.label()))
		if err != nil {
			return nil, err
		}
		if !downloaded.Verified {
			e.warn(src.label(), "nothing verifies this download: add its `sha256:`")
		}
		file = downloaded.Path
		// Like `up`, this leaves a download in the cache only for another try.
		e.closers = append(e.closers, func() {
			if src.name.Key == "" && ctx.Err() == nil || e.folder.Has(terraform.VolumeFile(layout.ExportedName(e.project.Name, src.name))) {
				_ = downloaded.Remove() // `image prune` finds what is left
			}
			downloaded.Close()
		})
	}
	if err := e.read(ctx, src, file, e.pool); err != nil {
		return nil, err
	}
	if src.patch != nil {
		return io.NewSectionReader(src.patch, 0, src.size), nil
	}
	return io.NewSectionReader(src.file, 0, src.size), nil
}
