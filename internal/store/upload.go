package store

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"slices"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/image"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/lock"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/state"
)

// Put puts a source in a pool. With refresh, a download is made although the pool has an
// earlier one. ready runs once the size is known, before anything is made.
func Put(ctx context.Context, c *connection.Conn, src *Source, pool layout.Pool, refresh bool, ready func() error) error {
	readAndUpload := func(ctx context.Context) error {
		defer src.Close()
		if err := src.Read(ctx, c, pool); err != nil {
			return err
		}
		if err := upload(ctx, c.Host, src, pool, ready); err != nil {
			return err
		}
		return src.ForgetDownload()
	}
	if !src.Supplier.Remote() {
		return readAndUpload(ctx)
	}
	return lock.With(ctx, c.Host, "download-"+src.refKey(), func(ctx context.Context) error {
		s := new(state.Survey)
		if err := s.ReadPools(ctx, c.Host); err != nil {
			return err
		}
		if src.LookUp(s.Pool(pool.Name)); src.Stored && !refresh {
			return ready() // another process was quicker
		}
		return readAndUpload(ctx)
	})
}

func upload(ctx context.Context, host *libvirt.Host, src *Source, pool layout.Pool, ready func() error) error {
	if err := ready(); err != nil {
		return err
	}
	shared := Shared{Name: src.Name, Size: src.Image.Size, Fill: func(ctx context.Context, volume libvirt.Volume) error {
		return uploadContent(ctx, host, src, volume)
	}}
	if original, onHost := src.Supplier.(hostVolume); onHost {
		shared.Needs = uint64(src.Size)
		shared.Create = func(ctx context.Context, volume libvirt.Volume) error {
			progress.Stage(ctx, src.Label(), "copying on the host")
			return host.Volumes.Copy(ctx, pool.Name, layout.VolumeXML(volume.Name, layout.FormatRaw, uint64(src.Size)), original.Volume)
		}
	} else {
		shared.Needs = uint64(extentsLength(src.File.Info.Extents))
		shared.Create = func(ctx context.Context, volume libvirt.Volume) error {
			return CreateRaw(ctx, host, volume, uint64(src.Size))
		}
	}
	if err := EnsureShared(ctx, host, pool, shared); err != nil {
		return err
	}
	src.Stored = true
	progress.Done(ctx, src.Label(), "on the host")
	return EnsureRef(ctx, host, src, pool)
}

func extentsLength(extents []image.Extent) (length int64) {
	for _, extent := range extents {
		length += extent.Length
	}
	return length
}

// uploadContent leaves out long runs of zeros, which the new volume has already.
func uploadContent(ctx context.Context, host *libvirt.Host, src *Source, volume libvirt.Volume) error {
	if src.File != nil {
		meter := progress.NewMeter(ctx, src.Label(), "uploading", extentsLength(src.File.Info.Extents))
		for _, extent := range src.File.Info.Extents {
			part := io.TeeReader(io.NewSectionReader(src.File, extent.Offset, extent.Length), meter)
			if err := host.Volumes.Upload(ctx, volume, part, extent.Offset, extent.Length); err != nil {
				return err
			}
		}
		if err := src.File.Unchanged(); err != nil {
			return err
		}
	}
	if src.Patch == nil {
		return nil
	}
	offset, area := src.Patch.Area()
	return host.Volumes.Upload(ctx, volume, bytes.NewReader(area), offset, int64(len(area)))
}

// EnsureRef points the source's key at its content, and at no earlier one.
func EnsureRef(ctx context.Context, host *libvirt.Host, src *Source, pool layout.Pool) error {
	ref := state.VolumeIn(pool, src.Name.Ref(src.refKey()).String())
	createErr := CreateRef(ctx, host, ref, src.Image.Source)
	s := new(state.Survey)
	if err := s.ReadPools(ctx, host); err != nil {
		return err
	}
	if _, exists := s.Volumes[ref.Path]; !exists { // if it does, another process may have made it
		return createErr
	}
	return DeleteVolumes(ctx, host, slices.DeleteFunc(s.Pool(pool.Name).Volumes, func(v libvirt.Volume) bool {
		name, ok := layout.ParseSharedName(v.Name)
		return !ok || name.Kind != layout.SharedRef || name.Key != src.refKey() || v.Name == ref.Name
	}))
}

// CreateRef makes a ref that `image ls` shows as source.
func CreateRef(ctx context.Context, host *libvirt.Host, ref libvirt.Volume, source string) error {
	text, err := json.Marshal(state.RefContent{Version: 1, Source: source})
	if err != nil {
		return err
	}
	return CreateWith(ctx, host, ref, text, 0)
}
