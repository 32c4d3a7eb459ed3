package workspace

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"slices"

	"github.com/virtspace/virtspace/internal/image"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
)

// refContent is what a ref volume holds, for `image ls`. Only its name is relied on.
type refContent struct {
	Version int    `json:"version"`
	Source  string `json:"source"`
}

// store puts a source in a pool. ready runs once its size is known, before anything is made.
func (c *Client) store(ctx context.Context, src *source, pool layout.Pool, refresh bool, ready func() error) error {
	if src.download.URL == "" {
		if err := c.read(ctx, src, src.Path, pool); err != nil {
			return err
		}
		return c.upload(ctx, src, pool, ready)
	}
	return c.locked(ctx, "download-"+src.refKey(), func(ctx context.Context) error {
		s := new(survey)
		if err := s.readPools(ctx, c.host); err != nil {
			return err
		}
		if src.lookUp(s.pool(pool.Name)); src.stored && !refresh {
			return ready() // another process was quicker
		}
		downloaded, err := image.Download(ctx, src.download, c.config.CacheDir, c.transferOf(src.label()))
		if err != nil {
			return err
		}
		defer downloaded.Close()
		if !downloaded.Verified {
			c.warn(src.label(), "nothing verifies this download: add its `sha256:`")
		}
		if err := c.read(ctx, src, downloaded.Path, pool); err != nil {
			if ctx.Err() == nil {
				_ = downloaded.Remove() // it is no image, so the next try starts afresh
			}
			return err
		}
		if err := c.upload(ctx, src, pool, ready); err != nil {
			return err
		}
		return downloaded.Remove()
	})
}

func (c *Client) upload(ctx context.Context, src *source, pool layout.Pool, ready func() error) error {
	defer src.close()
	if err := ready(); err != nil {
		return err
	}
	shared := sharedVolume{name: src.name, size: src.image.Size, fill: func(ctx context.Context, volume libvirt.Volume) error {
		return c.uploadContent(ctx, src, volume)
	}}
	if src.file == nil {
		shared.needs = uint64(src.size)
		shared.create = func(ctx context.Context, volume libvirt.Volume) error {
			c.stage(src.label(), "copying on the host")
			return c.host.CopyVolume(ctx, pool.Name, layout.VolumeXML(volume.Name, layout.FormatRaw, uint64(src.size)), src.hostVolume)
		}
	} else {
		shared.needs = uint64(extentsLength(src.file.Info.Extents))
		shared.create = func(ctx context.Context, volume libvirt.Volume) error {
			return c.createRaw(ctx, volume, uint64(src.size))
		}
	}
	if err := c.ensureShared(ctx, pool, shared); err != nil {
		return err
	}
	src.stored = true
	c.done(src.label(), "on the host")
	return c.ensureRef(ctx, src, pool)
}

func extentsLength(extents []image.Extent) (length int64) {
	for _, extent := range extents {
		length += extent.Length
	}
	return length
}

// uploadContent leaves out long runs of zeros, which the new volume has already.
func (c *Client) uploadContent(ctx context.Context, src *source, volume libvirt.Volume) error {
	if src.file != nil {
		progress := &progressWriter{report: c.transferOf(src.label()), total: extentsLength(src.file.Info.Extents)}
		for _, extent := range src.file.Info.Extents {
			part := io.TeeReader(io.NewSectionReader(src.file, extent.Offset, extent.Length), progress)
			if err := c.host.Upload(ctx, volume, part, extent.Offset, extent.Length); err != nil {
				return err
			}
		}
		if err := src.file.Unchanged(); err != nil {
			return err
		}
	}
	if src.patch == nil {
		return nil
	}
	offset, area := src.patch.Area()
	return c.host.Upload(ctx, volume, bytes.NewReader(area), offset, int64(len(area)))
}

type progressWriter struct {
	report      image.Progress
	done, total int64
}

func (w *progressWriter) Write(data []byte) (int, error) {
	w.done += int64(len(data))
	w.report("uploading", w.done, w.total)
	return len(data), nil
}

// ensureRef points the source's key at its content, and at no earlier one.
func (c *Client) ensureRef(ctx context.Context, src *source, pool layout.Pool) error {
	ref := volumeIn(pool, src.name.Ref(src.refKey()).String())
	createErr := c.createRef(ctx, ref, src.image.Source)
	s := new(survey)
	if err := s.readPools(ctx, c.host); err != nil {
		return err
	}
	if _, exists := s.volumes[ref.Path]; !exists { // if it does, another process may have made it
		return createErr
	}
	return c.deleteVolumes(ctx, slices.DeleteFunc(s.pool(pool.Name).Volumes, func(v libvirt.Volume) bool {
		name, ok := layout.ParseSharedName(v.Name)
		return !ok || name.Kind != layout.SharedRef || name.Key != src.refKey() || v.Name == ref.Name
	}))
}

func (c *Client) createRef(ctx context.Context, ref libvirt.Volume, source string) error {
	text, err := json.Marshal(refContent{1, source})
	if err != nil {
		return err
	}
	return c.createWith(ctx, ref, text, 0)
}
