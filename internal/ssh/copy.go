package ssh

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
)

// maxDepth stops a guest that invents folders without end.
const maxDepth = 128

// Copy describes a copy between this machine and a guest.
type Copy struct {
	Sources []string
	Target  string
	// Upload says that the sources are here, and the target in the guest.
	Upload bool
	// Progress is told the bytes copied so far, and their total.
	Progress func(done, total int64)
	// Skipped is told of each socket, device and the like.
	Skipped func(path string)
}

// item is a file, folder or link, with its path below the target's parent folder.
type item struct {
	source, target string
	info           fs.FileInfo
	// named marks the target that the user wrote, which may be a link to follow.
	named bool
}

// Run copies as `cp -R` does, keeping modes, times and symbolic links.
func (c Copy) Run(ctx context.Context, client *ssh.Client) error {
	defer context.AfterFunc(ctx, func() { client.Close() })()
	remote, end, err := openSFTP(client)
	if err != nil {
		return fmt.Errorf("the guest serves no SFTP: %w", err)
	}
	defer end()
	var from, to fileSystem = guestFiles{remote}, localFiles{}
	if c.Upload {
		from, to = to, from
	}
	err = c.copyAll(from, to)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (c Copy) copyAll(from, to fileSystem) error {
	items, err := c.list(from, to)
	if err != nil {
		return err
	}
	var done, total int64
	for _, item := range items {
		if item.info.Mode().IsRegular() {
			total += item.info.Size()
		}
	}
	var madeFolders []item
	// Links come last and are never followed, so that a guest cannot lead a write out of the target.
	for _, links := range []bool{false, true} {
		for _, item := range items {
			if isLink := item.info.Mode()&fs.ModeSymlink != 0; isLink != links {
				continue
			}
			var err error
			if item.info.IsDir() {
				var made bool
				if made, err = ensureFolder(item, to); made {
					madeFolders = append(madeFolders, item)
				}
			} else {
				err = c.copyFile(item, from, to, func(n int) {
					done += int64(n)
					c.Progress(done, max(done, total))
				})
			}
			if err != nil {
				return fmt.Errorf("cannot copy %q to %q: %w", item.source, item.target, err)
			}
		}
	}
	// A read-only folder gets its mode once it is filled.
	for _, item := range slices.Backward(madeFolders) {
		if err := setAttributes(to, item.target, item.info); err != nil {
			return fmt.Errorf("cannot set the mode of %q: %w", item.target, err)
		}
	}
	return nil
}

func (c Copy) list(from, to fileSystem) (items []item, err error) {
	targetInfo, err := to.Stat(c.Target)
	intoFolder := err == nil && targetInfo.IsDir()
	for _, source := range c.Sources {
		info, err := from.Stat(source)
		if err != nil {
			return nil, fmt.Errorf("cannot read %q: %w", source, err)
		}
		target, named := c.Target, true
		switch name := path.Base(source); {
		case intoFolder && name != ".." && name != "." && name != "/":
			target, named = below(target, name), false
		case intoFolder:
		case len(c.Sources) > 1 || strings.HasSuffix(target, "/") && !info.IsDir():
			return nil, fmt.Errorf("%q is not a folder: make it first", target)
		}
		if items, err = walk(items, item{source, target, info, named}, from, 0); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// below does not clean the path as path.Join does: after a link, ".." leads elsewhere.
func below(folder, name string) string { return strings.TrimSuffix(folder, "/") + "/" + name }

func walk(items []item, top item, from fileSystem, depth int) ([]item, error) {
	items = append(items, top)
	if !top.info.IsDir() {
		return items, nil
	}
	if depth > maxDepth {
		return nil, fmt.Errorf("%q is more than %d folders deep", top.source, maxDepth)
	}
	children, err := from.ReadDir(top.source)
	if err != nil {
		return nil, fmt.Errorf("cannot read %q: %w", top.source, err)
	}
	for _, child := range children {
		name := child.Name()
		if name == "" || name == "." || name == ".." || strings.Contains(name, "/") {
			return nil, fmt.Errorf("%q lists a file named %q, which no folder can hold", top.source, name)
		}
		if items, err = walk(items, item{below(top.source, name), below(top.target, name), child, false}, from, depth+1); err != nil {
			return nil, err
		}
	}
	return items, nil
}

var errMismatch = errors.New("one is a folder and the other is not")

// ensureFolder leaves a folder that exists as it is. A new one is private until it is filled.
func ensureFolder(item item, to fileSystem) (made bool, err error) {
	stat := to.Lstat
	if item.named {
		stat = to.Stat
	}
	if existing, err := stat(item.target); err == nil {
		if !existing.IsDir() {
			return false, errMismatch
		}
		return false, nil
	}
	if err := to.Mkdir(item.target); err != nil {
		return false, err
	}
	_ = to.Chmod(item.target, 0o700) // a file system without modes may refuse
	return true, nil
}

func setAttributes(to fileSystem, target string, info fs.FileInfo) error {
	return errors.Join(to.Chmod(target, info.Mode().Perm()), to.Chtimes(target, info.ModTime(), info.ModTime()))
}

func (c Copy) copyFile(item item, from, to fileSystem, copied func(int)) error {
	existing, err := to.Lstat(item.target)
	exists, mode := err == nil, item.info.Mode()
	switch {
	case exists && existing.IsDir():
		return errMismatch
	case mode&fs.ModeSymlink != 0:
		destination, err := from.ReadLink(item.source)
		if err != nil {
			return err
		}
		return replace(to, item.target, func(fresh string) error { return to.Symlink(destination, fresh) })
	case !mode.IsRegular():
		c.Skipped(item.source)
		return nil
	case exists && item.named && !existing.Mode().IsRegular():
		return copyContent(item, item.target, from, to.Overwrite, copied) // such as /dev/stdout
	}
	return replace(to, item.target, func(fresh string) error {
		if err := copyContent(item, fresh, from, to.CreatePrivate, copied); err != nil {
			return err
		}
		return setAttributes(to, fresh, item.info)
	})
}

// replace leaves the old file whole if the new one cannot be made.
func replace(to fileSystem, target string, create func(fresh string) error) error {
	folder, _ := path.Split(target)
	fresh := folder + ".virtspace-" + rand.Text()[:10]
	err := create(fresh)
	if err == nil {
		err = to.PosixRename(fresh, target)
	}
	if err != nil {
		_ = to.Remove(fresh)
	}
	return err
}

func copyContent(item item, target string, from fileSystem, open func(string) (io.WriteCloser, error), copied func(int)) error {
	source, err := from.Read(item.source)
	if err != nil {
		return err
	}
	defer source.Close()
	sink, err := open(target)
	if err != nil {
		return err
	}
	// The SFTP end drives the copy, since it keeps many requests in flight.
	if remote, ok := sink.(*sftp.File); ok {
		_, err = remote.ReadFromWithConcurrency(io.TeeReader(source, counter(copied)), 0)
	} else {
		_, err = io.Copy(io.MultiWriter(sink, counter(copied)), source)
	}
	return errors.Join(err, sink.Close())
}

type counter func(int)

func (c counter) Write(data []byte) (int, error) {
	c(len(data))
	return len(data), nil
}
