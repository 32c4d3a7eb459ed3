package workspace

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/virtspace/virtspace/internal/image"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/isobuilder"
	"github.com/virtspace/virtspace/spec"
)

// sourceID tells apart the images that a manifest asks for.
type sourceID struct {
	spec.Source
	arch spec.Arch
	kind image.Kind
	// patched marks an ISO that is to carry the agent script.
	patched bool
}

func sourceIDOf(workspace *spec.Workspace, hostArch spec.Arch) sourceID {
	id := sourceID{arch: cmp.Or(workspace.Arch, hostArch)}
	if workspace.Image != nil {
		id.Source = *workspace.Image
	} else {
		id.Source, id.kind, id.patched = *workspace.DiscoveryISO, image.InstallISO, !workspace.Agent.Disabled
	}
	return id
}

// source is an image on its way to the host.
type source struct {
	sourceID
	// image is filled in as far as it is known.
	image layout.Image
	// stored says that the host has it, complete.
	stored bool

	// At most one of these says where the content comes from, unless it is Path.
	download   image.Entry
	hostVolume libvirt.Volume

	// These are set once the content has been read.
	name  layout.SharedName
	file  *image.File
	patch *isobuilder.Patched
	size  int64
}

func (s *source) close() {
	if s.file != nil {
		s.file.Close()
		s.file = nil
	}
}

func (s *source) refKey() string {
	variant := fmt.Sprint(s.kind)
	if s.patched {
		variant = isobuilder.FragmentDigest()
	}
	return layout.Digest(s.image.SourceKey, variant)[:24]
}

// identify finds the source's key without reading its content or using the network.
func (c *Client) identify(ctx context.Context, s *survey, id sourceID) (*source, error) {
	src := &source{sourceID: id, image: layout.Image{Source: id.String(), Format: layout.FormatRaw}}
	switch {
	case id.Path != "":
		fingerprint, err := image.Fingerprint(id.Path)
		if err != nil {
			return src, err
		}
		src.image.SourceKey = layout.Digest("file", fingerprint, id.SHA256)
		return src, nil
	case id.Volume != "":
		return src, c.identifyHostVolume(ctx, s, src)
	case id.URL != "":
		src.download.URL = id.URL
	default:
		if committed := newestCommitted(s, id.Name, id.arch); committed != nil {
			src.image.SourceKey, src.image.UEFI = committed.name.Key, committed.uefi
			src.use(committed.content)
			return src, nil
		}
		var err error
		if src.download, err = c.catalogue.Lookup(id.Name, string(id.arch)); err != nil {
			return src, err
		}
	}
	src.download.SHA256 = cmp.Or(id.SHA256, src.download.SHA256)
	src.image.SourceKey, src.image.UEFI = layout.Digest("url", src.download.URL, src.download.SHA256), src.download.UEFI
	return src, nil
}

func (c *Client) identifyHostVolume(ctx context.Context, s *survey, src *source) error {
	pool := s.pool(src.Pool)
	if pool == nil || !pool.Active {
		return fmt.Errorf("the host has no active pool %q: see `virsh pool-list --all`", src.Pool)
	}
	src.hostVolume = volumeIn(layout.Pool{Name: pool.Name, Path: pool.Path}, src.Volume)
	info, err := c.host.VolumeInfo(ctx, src.hostVolume)
	if errors.Is(err, libvirt.ErrNotFound) && c.host.RefreshPool(ctx, pool.Name, 0) == nil {
		info, err = c.host.VolumeInfo(ctx, src.hostVolume) // it may have been copied there by hand
	}
	if errors.Is(err, libvirt.ErrNotFound) {
		return fmt.Errorf("pool %s has no volume %q: see `virsh vol-list %[1]s`", src.Pool, src.Volume)
	}
	if err != nil {
		return err
	}
	src.size = int64(cmp.Or(info.Physical, info.Capacity))
	src.image.SourceKey = layout.Digest("volume", src.hostVolume.Path, fmt.Sprint(src.size), info.Modified)
	if !src.patched {
		src.image.Path, src.image.Size, src.stored = src.hostVolume.Path, uint64(src.size), true
	}
	return nil
}

func (s *source) use(stored *content) {
	s.name, s.stored = stored.name, true
	s.image.Path, s.image.Size = stored.volume.Path, stored.size
	if stored.name.Extension == layout.FormatQCOW2 {
		s.image.Format = layout.FormatQCOW2
	}
}

// lookUp sees whether a pool has the source: by its content if that has been read, else by a ref.
func (s *source) lookUp(pool *libvirt.Pool) {
	if s.name.Kind == layout.SharedImage || s.Volume != "" && !s.patched || s.image.SourceKey == "" {
		return
	}
	s.stored = false
	for key, stored := range contentsOf(pool) {
		if stored.complete() && (key == s.name.Content() || s.name.Key == "" && s.refIn(stored)) {
			s.use(stored)
			return
		}
	}
}

func (s *source) refIn(stored *content) bool {
	return stored != nil && slices.ContainsFunc(stored.refs, func(ref libvirt.Volume) bool { return ref.Name == stored.name.Ref(s.refKey()).String() })
}

// read checks and hashes a file, or looks into the host's ISO.
func (c *Client) read(ctx context.Context, src *source, path string, pool layout.Pool) (err error) {
	if src.file != nil || src.patch != nil {
		return nil
	}
	src.name = layout.SharedName{Kind: layout.SharedISO, Key: src.refKey(), Extension: "iso"}
	if src.Volume != "" {
		src.image.Size = uint64(src.size)
		src.patch, err = isobuilder.Discovery(&volumeReader{ctx: ctx, host: c.host, volume: src.hostVolume}, src.size)
	} else if src.file, err = image.Open(ctx, path, src.kind, src.fileDigest(), c.config.CacheDir, c.transferOf(src.label())); err == nil {
		err = src.describeFile()
	}
	if err != nil {
		src.close()
		src.name = layout.SharedName{}
		return src.explain(err)
	}
	src.image.Path = pool.PathOf(src.name.String())
	return nil
}

// fileDigest is what a file has yet to be checked against: a download has been already.
func (s *source) fileDigest() string {
	if s.Path == "" {
		return ""
	}
	return s.SHA256
}

func (s *source) describeFile() (err error) {
	info := s.file.Info
	s.size, s.image.Size, s.name.Key = info.Size, info.VirtualSize, info.SHA256[:32]
	switch {
	case s.kind == image.Disk:
		s.name.Kind, s.name.Extension, s.image.Format = layout.SharedBase, string(info.Format), string(info.Format)
	case s.patched:
		s.name.Key = layout.Digest(info.SHA256, isobuilder.FragmentDigest())
		s.patch, err = isobuilder.Discovery(s.file, info.Size)
	}
	return err
}

func (s *source) explain(err error) error {
	if strings.Contains(err.Error(), s.image.Source) || errors.Is(err, context.Canceled) {
		return err
	}
	return fmt.Errorf("%s: %w", s.image.Source, err)
}

// label names the source in progress lines.
func (s *source) label() string {
	return "image " + s.image.Source[strings.LastIndex(s.image.Source, "/")+1:]
}

// volumeReader reads a volume on the host in blocks, since each read costs a connection.
type volumeReader struct {
	ctx    context.Context
	host   *libvirt.Host
	volume libvirt.Volume
	block  []byte
	at     int64
}

func (r *volumeReader) ReadAt(buffer []byte, offset int64) (int, error) {
	if offset < r.at || offset+int64(len(buffer)) > r.at+int64(len(r.block)) {
		block, err := r.host.Download(r.ctx, r.volume, offset, max(int64(len(buffer)), 512<<10))
		if err != nil {
			return 0, err
		}
		r.block, r.at = block, offset
	}
	return bytes.NewReader(r.block).ReadAt(buffer, offset-r.at)
}
