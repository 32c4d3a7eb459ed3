package carry

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/virtspace/virtspace/internal/archive"
	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/deadline"
	"github.com/virtspace/virtspace/internal/fault"
	"github.com/virtspace/virtspace/internal/image"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/store"
	"github.com/virtspace/virtspace/spec"
)

// Content is a workspace that some archives can bring back.
type Content struct {
	Name    string    `json:"name"`
	Project string    `json:"project"`
	Created time.Time `json:"created"`
	// File is the newest archive that has it.
	File    string   `json:"file"`
	Disks   []string `json:"disks"`
	LeftOut []string `json:"left_out"`
}

// Check verifies archives, and that they hold all that their changes were made from. It needs no host.
func Check(ctx context.Context, sources []Source) (contents []Content, err error) {
	all, err := verify(ctx, sources)
	for _, m := range all {
		content := Content{Name: m.Name, Project: m.Project, Created: m.From.Created, File: m.From.Name, LeftOut: append([]string{}, m.LeftOut...)}
		for _, disk := range m.Disks {
			content.Disks = append(content.Disks, cmp.Or(disk.Name, string(disk.Use)))
		}
		contents = append(contents, content)
	}
	return contents, err
}

func verify(ctx context.Context, sources []Source) ([]archive.Latest, error) {
	var files []*archive.File
	for _, source := range sources { // a file that is cut short is refused before any is read
		file, err := archive.Open(source.Name, source.Content, source.Size)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	for _, file := range files {
		if err := file.Verify(ctx, progress.NewMeter(ctx, file.Name, "verifying", file.Size())); err != nil {
			return nil, err
		}
		progress.Done(ctx, file.Name, "verified")
	}
	return archive.Combine(files)
}

// RestoreOptions are those of Restore.
type RestoreOptions struct {
	Options
	// Only limits the work to these workspaces of the archives.
	Only []string
	// As makes a copy of the one workspace under that name, with an identity and addresses of its own.
	As string
}

// Restore brings back the workspaces of some archives, each as the newest has it. It changes nothing until all are verified.
func Restore(ctx context.Context, c *connection.Conn, project state.Project, sources []Source, o RestoreOptions) (restored []Arrived, err error) {
	all, err := verify(ctx, sources)
	if err != nil {
		return nil, err
	}
	if all, err = choose(all, o); err != nil {
		return nil, err
	}
	pool := c.Config.Pool
	if o.Manifest != nil {
		pool = cmp.Or(o.Manifest.Pool, pool)
	}
	if err := requireRoom(ctx, c.Host, pool, roomFor(all)); err != nil {
		return nil, err
	}
	for _, m := range all {
		came := &layout.Arrival{Portrait: m.Portrait, As: o.As, Copy: o.As != ""}
		if !came.Copy {
			if came.As, err = presentName(ctx, c.Host, project, m.Portrait, o.Manifest); err != nil {
				return restored, err
			}
		}
		arrived, err := arrive(ctx, c, project, came, o.Options, func(ctx context.Context, want *layout.Machine) error {
			for i, disk := range m.Disks {
				if err := unpack(ctx, c.Host, want, disk, m.Layers[i]); err != nil {
					return err
				}
			}
			return settle(ctx, c, want, &m.Machine)
		})
		if err != nil {
			return restored, err
		}
		warnOfLeftOut(ctx, came.As, "its backup lacks ", m.LeftOut)
		restored = append(restored, arrived)
	}
	for _, arrived := range restored { // by now, all that they depend on are there
		err = errors.Join(err, start(ctx, c, project, arrived, o.Options, "restored"))
	}
	return restored, err
}

// presentName follows a workspace that has been renamed since its backup.
func presentName(ctx context.Context, host *libvirt.Host, project state.Project, was *layout.Portrait, manifest *spec.Manifest) (string, error) {
	domain, err := host.Domains.ByUUID(ctx, was.Identity.UUID)
	if err == nil {
		if m, _ := state.MachineOf(domain); m != nil && m.Project == project.Name {
			return m.Name, nil
		}
	}
	return plan.PresentName(manifest, was.Name), libvirt.IgnoreNotFound(err)
}

func choose(all []archive.Latest, o RestoreOptions) ([]archive.Latest, error) {
	var names []string
	for _, m := range all {
		names = append(names, m.Name)
	}
	for _, name := range o.Only {
		if !slices.Contains(names, name) {
			return nil, fault.NotFound(fmt.Errorf("the backup has no workspace %q; it has %s", name, strings.Join(names, ", ")))
		}
	}
	all = slices.DeleteFunc(all, func(m archive.Latest) bool { return len(o.Only) > 0 && !slices.Contains(o.Only, m.Name) })
	if o.As != "" && len(all) > 1 {
		return nil, fmt.Errorf("--as names one workspace, and the backup has %s: choose one with --only", strings.Join(names, ", "))
	}
	return all, nil
}

// roomFor counts the largest disk with changes twice, since its layers stay until it is flat.
func roomFor(all []archive.Latest) uint64 {
	var total, largest int64
	for _, m := range all {
		for _, layers := range m.Layers {
			var size int64
			for _, layer := range layers {
				size += layer.DiskSize(layer.Machine, layer.Disk)
			}
			if total += size; len(layers) > 1 {
				largest = max(largest, size)
			}
		}
	}
	return uint64(total + largest)
}

// unpack stacks a disk's changes on it as overlays, and has the host flatten them.
func unpack(ctx context.Context, host *libvirt.Host, want *layout.Machine, disk layout.PortraitDisk, layers []archive.Layer) error {
	final := want.VolumeFor(disk)
	if len(layers) == 1 {
		return uploadLayer(ctx, host, final, layers[0], "")
	}
	var stack []libvirt.Volume
	defer func() {
		cleanup, cancel := deadline.ForCleanup(ctx)
		defer cancel()
		_ = store.DeleteVolumes(cleanup, host, stack) // gc finds what stays
	}()
	below := ""
	for i, layer := range layers {
		volume := want.Record.Volume(layout.RoleScratch, fmt.Sprint("layer-", i), layout.FormatQCOW2)
		volume.Size, stack = final.Size, slices.Insert(stack, 0, state.LibvirtVolume(volume))
		if err := uploadLayer(ctx, host, volume, layer, below); err != nil {
			return err
		}
		below = volume.Path()
	}
	progress.Stage(ctx, want.Record.Name, "merging the changes to "+disk.Label())
	return host.Volumes.Copy(ctx, final.Pool.Name, final.XML(), stack[0])
}

func uploadLayer(ctx context.Context, host *libvirt.Host, into layout.Volume, layer archive.Layer, below string) error {
	return layer.ReadDisk(layer.Machine, layer.Disk, func(content io.Reader) error {
		if below != "" {
			head := make([]byte, image.HeadSize)
			if _, err := io.ReadFull(content, head); err != nil {
				return err
			}
			if err := image.Rebase(head, below, layout.FormatQCOW2); err != nil {
				return err
			}
			content = io.MultiReader(bytes.NewReader(head), content)
		}
		return upload(ctx, host, into, layer.Disk.Label(), content, layer.DiskSize(layer.Machine, layer.Disk))
	})
}
