package store

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/image"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/registry"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/isobuilder"
)

// Supplier is where the content of an image comes from.
type Supplier interface {
	// Way says in a plan how the content gets to the host.
	Way() string
	// Remote reports that reading it takes a download, which no plan waits for.
	Remote() bool
	// read checks the content, and fills in what that tells of the source.
	read(ctx context.Context, c *connection.Conn, src *Source, pool layout.Pool) error
}

// localFile is on this computer.
type localFile struct{ path, sha256 string }

func (localFile) Way() string  { return "upload" }
func (localFile) Remote() bool { return false }

func (f localFile) read(ctx context.Context, c *connection.Conn, src *Source, pool layout.Pool) (err error) {
	if src.File, err = image.Open(ctx, f.path, src.kind, f.sha256, RoomFor(ctx, c, pool), progress.Transfer(ctx, src.Label())); err != nil {
		return src.explain(err)
	}
	info := src.File.Info
	src.Size, src.Image.Size, src.Name.Key = info.Size, info.VirtualSize, info.SHA256[:32]
	switch {
	case src.kind == image.Disk:
		src.Name.Kind, src.Name.Extension, src.Image.Format = layout.SharedBase, string(info.Format), string(info.Format)
	case src.Patched:
		src.Name.Key = layout.Digest(info.SHA256, isobuilder.FragmentDigest())
		src.Patch, err = isobuilder.Discovery(src.File, info.Size)
	}
	return src.explain(err)
}

// download is a URL, or an entry of the catalogue.
type download struct{ image.Entry }

func (download) Way() string  { return "download and upload" }
func (download) Remote() bool { return true }

func (d download) read(ctx context.Context, c *connection.Conn, src *Source, pool layout.Pool) (err error) {
	if src.downloaded, err = image.Download(ctx, d.Entry, c.Config.CacheDir, progress.Transfer(ctx, src.Label())); err != nil {
		return err
	}
	if !src.downloaded.Verified {
		progress.Warn(ctx, src.Label(), "nothing verifies this download: add its `sha256:`")
	}
	if err = (localFile{path: src.downloaded.Path}).read(ctx, c, src, pool); err != nil && ctx.Err() == nil {
		_ = src.ForgetDownload() // it is no image, so the next try starts afresh
	}
	return err
}

// containerDisk is in a registry.
type containerDisk struct{ reference, sha256 string }

func (containerDisk) Way() string  { return "download and upload" }
func (containerDisk) Remote() bool { return true }

func (d containerDisk) read(ctx context.Context, c *connection.Conn, src *Source, pool layout.Pool) (err error) {
	src.downloaded, err = image.Receive(ctx, src.Image.SourceKey, c.Config.CacheDir, progress.Transfer(ctx, src.Label()), func(keep func(io.Reader, int64) error) error {
		return registry.Pull(ctx, d.reference, string(src.Arch), keep)
	})
	if err != nil {
		return src.explain(err)
	}
	if err = (localFile{src.downloaded.Path, d.sha256}).read(ctx, c, src, pool); err != nil {
		_ = src.ForgetDownload() // the next try starts afresh anyway
	}
	return err
}

// hostVolume is in one of the host's pools. Only an ISO that is to carry the agent script is read, and copied.
type hostVolume struct{ libvirt.Volume }

func (hostVolume) Way() string  { return "copy on the host" }
func (hostVolume) Remote() bool { return false }

func (v hostVolume) read(ctx context.Context, c *connection.Conn, src *Source, _ layout.Pool) (err error) {
	src.Image.Size = uint64(src.Size)
	src.Patch, err = isobuilder.Discovery(&VolumeReader{Ctx: ctx, Host: c.Host, Volume: v.Volume}, src.Size)
	return src.explain(err)
}

// RoomFor asks the host about the pool only once something is unpacked.
func RoomFor(ctx context.Context, c *connection.Conn, pool layout.Pool) image.Room {
	room := image.Room{CacheDir: c.Config.CacheDir}
	if c.Host == nil { // an export needs no host
		return room
	}
	s := new(state.Survey)
	readPools := sync.OnceValue(func() error {
		_ = c.Host.Pools.Refresh(ctx, pool.Name, 5*time.Second) // one that is yet to be made or started has no count
		return s.ReadPools(ctx, c.Host)
	})
	room.Pool = func(bytes uint64) error {
		if err := readPools(); err != nil {
			return err
		}
		if err := state.RequireSpace(s.Pool(pool.Name), bytes); err != nil {
			return fmt.Errorf("unpacking stopped: %w", err)
		}
		return nil
	}
	return room
}

// VolumeReader reads a volume on the host in blocks, since each read costs a connection.
type VolumeReader struct {
	Ctx    context.Context
	Host   *libvirt.Host
	Volume libvirt.Volume
	block  []byte
	at     int64
}

// ReadAt implements io.ReaderAt.
func (r *VolumeReader) ReadAt(buffer []byte, offset int64) (int, error) {
	if offset < r.at || offset+int64(len(buffer)) > r.at+int64(len(r.block)) {
		block, err := r.Host.Volumes.Download(r.Ctx, r.Volume, offset, max(int64(len(buffer)), 512<<10))
		if err != nil {
			return 0, err
		}
		r.block, r.at = block, offset
	}
	return bytes.NewReader(r.block).ReadAt(buffer, offset-r.at)
}
