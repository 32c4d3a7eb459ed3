//go:build linux

package guest

import (
	"errors"
	"fmt"
	"math"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// kernel is the system calls that change a machine as a whole.
type kernel interface {
	setHostname(name string) error
	setClock(now time.Time) error
	mountVirtiofs(tag, target string, readOnly bool) error
	bind(source, target string) error
	unmount(target string) error
	// stopOthers suspends every process but init and the agent.
	stopOthers()
	// flush writes a file system out, and discards its free blocks.
	flush(target string) error
	// freeze leaves a file system clean, and keeps it from being written.
	freeze(target string) error
	// hold is freeze for a while, and fails for a file system that cannot be frozen, or that somebody else has.
	hold(target string) error
	thaw(target string) error
	// used is how many bytes of a file system are taken.
	used(target string) (uint64, error)
}

var errNoDiscard = errors.New("its free blocks cannot be discarded")

type linuxKernel struct{}

// From linux/fs.h; the same on amd64 and arm64.
const (
	ioctlFreeze = 0xc0045877
	ioctlThaw   = 0xc0045878
	ioctlTrim   = 0xc0185879
)

func (linuxKernel) setHostname(name string) error { return unix.Sethostname([]byte(name)) }

func (linuxKernel) setClock(now time.Time) error {
	value := unix.NsecToTimeval(now.UnixNano())
	return unix.Settimeofday(&value)
}

func (linuxKernel) mountVirtiofs(tag, target string, readOnly bool) error {
	var flags uintptr
	if readOnly {
		flags = unix.MS_RDONLY
	}
	return unix.Mount(tag, target, "virtiofs", flags, "")
}

func (linuxKernel) bind(source, target string) error {
	return unix.Mount(source, target, "", unix.MS_BIND, "")
}

func (linuxKernel) unmount(target string) error { return unix.Unmount(target, unix.MNT_DETACH) }

func (linuxKernel) stopOthers() { _ = unix.Kill(-1, unix.SIGSTOP) }

func (linuxKernel) flush(target string) error {
	dir, err := os.Open(target)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := unix.Syncfs(int(dir.Fd())); err != nil {
		return err
	}
	extent := struct{ start, length, minimum uint64 }{length: math.MaxUint64}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, dir.Fd(), ioctlTrim, uintptr(unsafe.Pointer(&extent))); errno != 0 {
		return fmt.Errorf("%w (%w)", errNoDiscard, errno)
	}
	return nil
}

func (linuxKernel) freeze(target string) error {
	err := ioctlOn(target, ioctlFreeze)
	if err == nil || errors.Is(err, unix.EBUSY) { // EBUSY: frozen through another mount
		return nil
	}
	return unix.Mount("", target, "", unix.MS_REMOUNT|unix.MS_RDONLY, "")
}

func (linuxKernel) hold(target string) error { return ioctlOn(target, ioctlFreeze) }

func (linuxKernel) thaw(target string) error { return ioctlOn(target, ioctlThaw) }

func ioctlOn(target string, request uint) error {
	dir, err := os.Open(target)
	if err != nil {
		return err
	}
	defer dir.Close()
	return unix.IoctlSetInt(int(dir.Fd()), request, 0)
}

func (linuxKernel) used(target string) (uint64, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(target, &stat)
	return (stat.Blocks - stat.Bfree) * uint64(stat.Bsize), err
}
