package store

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

// Images lists what the host has, and then the catalogue's other names.
func Images(ctx context.Context, c *connection.Conn) ([]state.Image, error) {
	s, err := state.Read(ctx, c.Host)
	if err != nil {
		return nil, err
	}
	used, err := state.ImageUsers(ctx, c.Host, s)
	if state.AsFarAsKnown(err) != nil {
		return nil, err
	}
	stored, err := state.StoredImages(ctx, c.Host, s, used)
	var images []state.Image
	for _, one := range stored {
		images = append(images, one.Image)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Catalogue)) {
		if !slices.ContainsFunc(images, func(i state.Image) bool {
			return slices.ContainsFunc(i.Sources, func(source string) bool { return strings.EqualFold(source, name) })
		}) {
			images = append(images, state.Image{Name: name, Kind: "catalogue", Arch: strings.Join(slices.Sorted(maps.Keys(c.Catalogue[name])), ","), UsedBy: []string{}})
		}
	}
	return images, err
}

// Pull puts an image in the settings' pool. A download
// is made afresh; machines that use an earlier one keep it.
func Pull(ctx context.Context, c *connection.Conn, from spec.Source, arch spec.Arch) error {
	s, err := state.ReadFresh(ctx, c)
	if err != nil {
		return err
	}
	caps, err := c.Host.Node.Capabilities(ctx)
	if err != nil {
		return err
	}
	pool, err := state.ChoosePool(c.Host, s, c.Config.Pool)
	if err != nil {
		return err
	}
	src, err := Identify(ctx, c, s, SourceID{Source: from, Arch: cmp.Or(arch, layout.ArchOf(caps.Arch))})
	if err != nil {
		return err
	}
	defer src.Close()
	if src.holdsSecret() {
		if src.HashKey, err = ensureHashKey(ctx, c, s, pool); err != nil {
			return err
		}
	}
	entry, remote := src.Supplier.(download)
	pinned := !src.Supplier.Remote() || remote && entry.SHA256 != "" || strings.Contains(from.OCI, "@")
	if src.LookUp(s.Pool(pool.Name)); src.Stored && pinned {
		progress.Done(ctx, src.Label(), "on the host")
		return nil
	}
	src.Name = layout.SharedName{}
	return Put(ctx, c, src, pool, true, func() error { return EnsurePoolAndLogs(ctx, c, s, pool) })
}

// Ensure puts an image in a pool unless that has it, and describes it.
func Ensure(ctx context.Context, c *connection.Conn, id SourceID, pool layout.Pool) (layout.Image, error) {
	s, err := state.ReadFresh(ctx, c)
	if err != nil {
		return layout.Image{}, err
	}
	src, err := Identify(ctx, c, s, id)
	if err != nil {
		return layout.Image{}, err
	}
	defer src.Close()
	if src.HashKey, err = ensureHashKey(ctx, c, s, pool); err != nil {
		return layout.Image{}, err
	}
	if src.LookUp(s.Pool(pool.Name)); !src.Stored {
		err = Put(ctx, c, src, pool, false, func() error { return nil })
	}
	return src.Image, err
}
