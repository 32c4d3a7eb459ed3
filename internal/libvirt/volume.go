package libvirt

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	rpc "github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"
)

// Volumes has the calls that make, fill, read and delete volumes.
type Volumes struct{ host *Host }

// Volume names a storage volume.
type Volume struct{ Pool, Name, Path string }

func (v Volume) ref() rpc.StorageVol { return rpc.StorageVol{Pool: v.Pool, Name: v.Name, Key: v.Path} }

// VolumeInfo describes a volume as it is now.
type VolumeInfo struct {
	// Capacity is the size that a guest sees, Physical that of the file, and
	// Allocation the space that the file takes.
	Capacity, Physical, Allocation uint64
	// Backing is the path of the volume that this one is an overlay of.
	Backing  string
	Modified string
}

// Info reads a volume's sizes and backing file.
func (v *Volumes) Info(ctx context.Context, volume Volume) (VolumeInfo, error) {
	var parsed libvirtxml.StorageVolume
	err := v.host.call(ctx, "read volume "+volume.Name, func(l *rpc.Libvirt) error {
		text, err := l.StorageVolGetXMLDesc(volume.ref(), 0)
		if err != nil {
			return err
		}
		return parsed.Unmarshal(text)
	})
	if err != nil {
		return VolumeInfo{}, err
	}
	bytes := func(size *libvirtxml.StorageVolumeSize) uint64 {
		if size == nil {
			return 0
		}
		return size.Value
	}
	info := VolumeInfo{Capacity: bytes(parsed.Capacity), Physical: bytes(parsed.Physical), Allocation: bytes(parsed.Allocation)}
	if parsed.BackingStore != nil {
		info.Backing = parsed.BackingStore.Path
	}
	if parsed.Target != nil && parsed.Target.Timestamps != nil {
		info.Modified = parsed.Target.Timestamps.Mtime
	}
	return info, nil
}

// Create makes a volume in a pool.
func (v *Volumes) Create(ctx context.Context, pool string, volume *libvirtxml.StorageVolume) error {
	text, err := volume.Marshal()
	if err != nil {
		return err
	}
	return v.host.Pools.onPool(ctx, "create volume "+volume.Name+" in", pool, func(l *rpc.Libvirt, ref rpc.StoragePool) error {
		_, err := l.StorageVolCreateXML(ref, text, 0)
		return err
	})
}

// Copy makes a volume with the content of source, on the host itself.
func (v *Volumes) Copy(ctx context.Context, pool string, volume *libvirtxml.StorageVolume, source Volume) error {
	text, err := volume.Marshal()
	if err != nil {
		return err
	}
	return whilePoolIsBusy(ctx, callTimeout, func() error {
		return v.host.callWithin(ctx, copyTimeout, "copy volume "+source.Name, func(l *rpc.Libvirt) error {
			ref, err := l.StoragePoolLookupByName(pool)
			if err == nil {
				_, err = l.StorageVolCreateXMLFrom(ref, text, source.ref(), 0)
			}
			return err
		})
	})
}

// Delete removes a volume, if it is there.
func (v *Volumes) Delete(ctx context.Context, volume Volume) error {
	return IgnoreNotFound(whilePoolIsBusy(ctx, callTimeout, func() error {
		return v.host.call(ctx, "delete volume "+volume.Name, func(l *rpc.Libvirt) error { return l.StorageVolDelete(volume.ref(), 0) })
	}))
}

// Grow resizes a volume that no running domain has open.
func (v *Volumes) Grow(ctx context.Context, volume Volume, size uint64) error {
	return v.host.call(ctx, "grow volume "+volume.Name, func(l *rpc.Libvirt) error { return l.StorageVolResize(volume.ref(), size, 0) })
}

// Upload writes length bytes of content into a volume, at offset.
func (v *Volumes) Upload(ctx context.Context, volume Volume, content io.Reader, offset, length int64) error {
	return v.transfer(ctx, "write volume "+volume.Name, reuse, func(l *rpc.Libvirt, watchdog *time.Timer) error {
		source := &uploadSource{content: io.LimitReader(content, length), watchdog: watchdog}
		err := l.StorageVolUpload(volume.ref(), source, uint64(offset), uint64(length), 0)
		if err == nil && source.sent != length {
			return fmt.Errorf("the content ended after %d of %d bytes", source.sent, length)
		}
		return err
	})
}

type uploadSource struct {
	content  io.Reader
	watchdog *time.Timer
	sent     int64
}

func (s *uploadSource) Read(p []byte) (int, error) {
	s.watchdog.Stop()
	defer s.watchdog.Reset(callTimeout)
	// Larger packets cost the daemon more than they save.
	n, err := s.content.Read(p[:min(len(p), 256<<10-24)])
	s.sent += int64(n)
	return n, err
}

// Download reads up to length bytes of a volume, from offset.
func (v *Volumes) Download(ctx context.Context, volume Volume, offset, length int64) ([]byte, error) {
	var data bytes.Buffer
	if err := v.DownloadTo(ctx, volume, &data, offset, length); err != nil {
		return nil, err
	}
	return data.Bytes(), nil
}

// DownloadTo is Download for any length. A slow writer counts as no fault of the daemon's.
func (v *Volumes) DownloadTo(ctx context.Context, volume Volume, out io.Writer, offset, length int64) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	err := v.transfer(ctx, "read volume "+volume.Name, discard, func(l *rpc.Libvirt, watchdog *time.Timer) error {
		return l.StorageVolDownload(volume.ref(), downloadSink{out, watchdog, fail}, uint64(offset), uint64(length), 0)
	})
	return cmp.Or(err, context.Cause(ctx))
}

type downloadSink struct {
	out      io.Writer
	watchdog *time.Timer
	// fail ends the connection: the RPC client would hang on a stream that it has aborted.
	fail context.CancelCauseFunc
}

func (s downloadSink) Write(p []byte) (int, error) {
	s.watchdog.Stop()
	if _, err := s.out.Write(p); err != nil {
		s.fail(err)
	}
	s.watchdog.Reset(callTimeout)
	return len(p), nil
}

// The RPC client never acknowledges the end of a download, so the daemon holds
// the stream, and its file, until the connection closes.
const reuse, discard = true, false

// transfer runs a stream, which may take any time as long as it resets the watchdog.
func (v *Volumes) transfer(ctx context.Context, what string, reusable bool, do func(l *rpc.Libvirt, watchdog *time.Timer) error) error {
	return whilePoolIsBusy(ctx, callTimeout, func() error {
		return v.host.withConnection(ctx, what, func(conn *connection) (bool, error) {
			ctx, cancel := context.WithCancelCause(ctx)
			defer cancel(nil)
			watchdog := time.AfterFunc(callTimeout, func() { cancel(errNoAnswer(callTimeout)) })
			defer watchdog.Stop()
			err := conn.run(ctx, func(l *rpc.Libvirt) error { return do(l, watchdog) })
			return reusable && err == nil, err
		})
	})
}
