package image

import (
	"errors"
	"fmt"
	"syscall"
)

func cacheError(dir string, err error) error {
	return fmt.Errorf("cannot use the cache folder %s: %w; make it writable, or point XDG_CACHE_HOME elsewhere", dir, err)
}

func explainFullDisk(err error, dir string) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fmt.Errorf("no room in the cache folder %s: %w; free some space, or point XDG_CACHE_HOME at a larger disk", dir, err)
	}
	return err
}
