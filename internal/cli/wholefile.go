package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// writeWhole gives a file its name only once it is whole and on the disk. Only its owner can read it, since ISOs and backups hold secrets.
func writeWhole(ctx context.Context, path string, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file: name a file to write", path)
	}
	folder, unfinished := filepath.Dir(path), filepath.Base(path)+".unfinished-"
	entries, _ := os.ReadDir(folder) // CreateTemp says what is wrong with it
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), unfinished) { // a killed command has left it
			_ = os.Remove(filepath.Join(folder, entry.Name()))
		}
	}
	file, err := os.CreateTemp(folder, unfinished+"*")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(file.Name())
	defer context.AfterFunc(ctx, func() { file.Close() })()
	if err = write(file); err == nil {
		err = file.Sync()
	}
	if closeErr := file.Close(); err != nil || closeErr != nil {
		return cmp.Or(ctx.Err(), err, closeErr)
	}
	return os.Rename(file.Name(), path)
}

func copyWhole(ctx context.Context, path string, content io.Reader) error {
	return writeWhole(ctx, path, func(file io.Writer) error {
		_, err := io.Copy(file, content)
		return err
	})
}
