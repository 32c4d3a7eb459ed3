package image

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Fingerprint returns an id that changes whenever the file at path does. It
// reads none of the content.
func Fingerprint(path string) (string, error) {
	file, id, err := openRegular(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %d %d %d %d", id.path, id.size, id.mtime, id.ctime, id.inode))
	return hex.EncodeToString(sum[:16]), nil
}

// identity includes ctime because `cp -p` and `touch` can put mtime back.
type identity struct {
	path               string
	size, mtime, ctime int64
	inode              uint64
}

func openRegular(path string) (*os.File, identity, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, identity{}, fmt.Errorf("image %s: %w", path, err)
	}
	// O_NONBLOCK, or opening a named pipe would wait for a writer.
	file, err := os.OpenFile(absolute, os.O_RDONLY|unix.O_NONBLOCK, 0)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, identity{}, fmt.Errorf("image %s: %w; check the path", path, fs.ErrNotExist)
	case errors.Is(err, fs.ErrPermission):
		return nil, identity{}, fmt.Errorf("image %s: %w; make it, and the folders above it, readable by your user", path, fs.ErrPermission)
	case err != nil:
		return nil, identity{}, fmt.Errorf("image: %w", err)
	}
	var stat unix.Stat_t
	err = unix.Fstat(int(file.Fd()), &stat)
	switch kind := stat.Mode & unix.S_IFMT; {
	case err != nil:
		err = fmt.Errorf("image %s: %w", path, err)
	case kind == unix.S_IFDIR:
		err = fmt.Errorf("image %s is a folder; name the image file inside it", path)
	case kind != unix.S_IFREG:
		err = fmt.Errorf("image %s is a device or a pipe; copy its content to a file and name that", path)
	}
	if err != nil {
		file.Close()
		return nil, identity{}, err
	}
	return file, identity{absolute, stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano(), stat.Ino}, nil
}
