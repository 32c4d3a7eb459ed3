// Package store puts images, tools and machines' small volumes into pools, and records into domains.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/image"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/redact"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/isobuilder"
	"github.com/virtspace/virtspace/spec"
)

// SourceID tells apart the images that a manifest asks for.
type SourceID struct {
	spec.Source
	Arch spec.Arch
	kind image.Kind
	// Patched marks an ISO that is to carry the agent script.
	Patched bool
}

// SourceIDOf is that of an entry's image or discovery ISO.
func SourceIDOf(workspace *spec.Workspace, hostArch spec.Arch) SourceID {
	id := SourceID{Arch: cmp.Or(workspace.Arch, hostArch)}
	if workspace.Image != nil {
		id.Source = *workspace.Image
	} else {
		id.Source, id.kind, id.Patched = *workspace.DiscoveryISO, image.InstallISO, !workspace.Agent.Disabled
	}
	return id
}

// Source is an image on its way to the host.
type Source struct {
	SourceID
	// Image is filled in as far as it is known.
	Image layout.Image
	// Stored says that the host has it, complete.
	Stored bool

	Supplier Supplier

	// HashKey is that of the pool that it goes to.
	HashKey layout.HashKey
	// These are set once the content has been read.
	Name  layout.SharedName
	File  *image.File
	Patch *isobuilder.Patched
	Size  int64

	downloaded *image.Downloaded
}

// ForgetDownload deletes the downloaded file, if there is one. Close keeps it for another try.
func (s *Source) ForgetDownload() error {
	if s.downloaded == nil {
		return nil
	}
	return s.downloaded.Remove()
}

// Close releases the content that was read.
func (s *Source) Close() {
	if s.downloaded != nil {
		s.downloaded.Close()
	}
	if s.File != nil {
		s.File.Close()
		s.File = nil
	}
}

func (s *Source) refKey() string {
	variant := fmt.Sprint(s.kind)
	if s.Patched {
		variant = isobuilder.FragmentDigest()
	}
	if s.holdsSecret() {
		return layout.Digest(s.HashKey.Protect(s.Image.SourceKey), variant)[:24]
	}
	return layout.Digest(s.Image.SourceKey, variant)[:24]
}

func (s *Source) holdsSecret() bool {
	from, _ := s.Supplier.(download)
	return redact.URL(from.URL) != from.URL
}

// Identify finds the source's key without reading its content or using the network.
func Identify(ctx context.Context, c *connection.Conn, s *state.Survey, id SourceID) (*Source, error) {
	src := &Source{SourceID: id, Image: layout.Image{Source: id.String(), Format: layout.FormatRaw}}
	var entry image.Entry
	switch {
	case id.Path != "":
		src.Supplier = localFile{id.Path, id.SHA256}
		fingerprint, err := image.Fingerprint(id.Path)
		if err != nil {
			return src, err
		}
		src.Image.SourceKey = layout.Digest("file", fingerprint, id.SHA256)
		return src, nil
	case id.Volume != "":
		return src, identifyHostVolume(ctx, c.Host, s, src)
	case id.OCI != "":
		src.Supplier, src.Image.SourceKey = containerDisk{id.OCI, id.SHA256}, layout.Digest("oci", id.OCI, string(id.Arch), id.SHA256)
		return src, nil
	case id.URL != "":
		entry.URL = id.URL
	default:
		if committed := state.NewestCommitted(s, id.Name, id.Arch); committed != nil {
			src.Image.SourceKey, src.Image.UEFI = committed.Name.Key, committed.UEFI
			src.Supplier = hostVolume{committed.Volume}
			src.use(committed.Content)
			return src, nil
		}
		var err error
		if entry, err = c.Catalogue.Lookup(id.Name, string(id.Arch)); err != nil {
			return src, err
		}
	}
	entry.SHA256 = cmp.Or(id.SHA256, entry.SHA256)
	src.Supplier, src.Image.SourceKey, src.Image.UEFI = download{entry}, layout.Digest("url", entry.URL, entry.SHA256), entry.UEFI
	return src, entry.CheckProtected()
}

func identifyHostVolume(ctx context.Context, host *libvirt.Host, s *state.Survey, src *Source) error {
	pool := s.Pool(src.Pool)
	if pool == nil || !pool.Active {
		return fmt.Errorf("the host has no active pool %q: see `virsh pool-list --all`", src.Pool)
	}
	volume := state.VolumeIn(layout.Pool{Name: pool.Name, Path: pool.Path}, src.Volume)
	src.Supplier = hostVolume{volume}
	info, err := host.Volumes.Info(ctx, volume)
	if errors.Is(err, libvirt.ErrNotFound) && host.Pools.Refresh(ctx, pool.Name, 0) == nil {
		info, err = host.Volumes.Info(ctx, volume) // it may have been copied there by hand
	}
	if errors.Is(err, libvirt.ErrNotFound) {
		return fmt.Errorf("pool %s has no volume %q: see `virsh vol-list %[1]s`", src.Pool, src.Volume)
	}
	if err != nil {
		return err
	}
	src.Size = int64(cmp.Or(info.Physical, info.Capacity))
	src.Image.SourceKey = layout.Digest("volume", volume.Path, fmt.Sprint(src.Size), info.Modified)
	if !src.Patched {
		src.Image.Path, src.Image.Size, src.Stored = volume.Path, uint64(src.Size), true
	}
	return nil
}

func (s *Source) use(stored *state.Content) {
	s.Name, s.Stored = stored.Name, true
	s.Image.Path, s.Image.Size = stored.Volume.Path, stored.Size
	if stored.Name.Extension == layout.FormatQCOW2 {
		s.Image.Format = layout.FormatQCOW2
	}
}

// LookUp sees whether a pool has the source: by its content if that has been read, else by a ref.
func (s *Source) LookUp(pool *libvirt.Pool) {
	if s.Name.Kind == layout.SharedImage || s.Volume != "" && !s.Patched || s.Image.SourceKey == "" {
		return
	}
	s.Stored = false
	for key, stored := range state.ContentsOf(pool) {
		if stored.Complete() && (key == s.Name.Content() || s.Name.Key == "" && s.RefIn(stored)) {
			s.use(stored)
			return
		}
	}
}

// RefIn reports that the content is known to have come from this source.
func (s *Source) RefIn(stored *state.Content) bool {
	return stored != nil && slices.ContainsFunc(stored.Refs, func(ref libvirt.Volume) bool { return ref.Name == stored.Name.Ref(s.refKey()).String() })
}

// Read checks and hashes the content, or looks into the host's ISO.
func (s *Source) Read(ctx context.Context, c *connection.Conn, pool layout.Pool) error {
	if s.File != nil || s.Patch != nil {
		return nil
	}
	s.Name = layout.SharedName{Kind: layout.SharedISO, Key: s.refKey(), Extension: "iso"}
	if err := s.Supplier.read(ctx, c, s, pool); err != nil {
		s.Close()
		s.Name = layout.SharedName{}
		return err
	}
	s.Image.Path = pool.PathOf(s.Name.String())
	return nil
}

func (s *Source) explain(err error) error {
	if err == nil || strings.Contains(err.Error(), s.Image.Source) || errors.Is(err, context.Canceled) {
		return err
	}
	return fmt.Errorf("%s: %w", s.Image.Source, err)
}

// Label names the source in progress lines.
func (s *Source) Label() string {
	return "image " + s.Image.Source[strings.LastIndex(s.Image.Source, "/")+1:]
}
