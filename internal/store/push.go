package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/fault"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/redact"
	"github.com/virtspace/virtspace/internal/registry"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

// Push puts a committed image or a base of the host's in a registry, and returns its reference by digest.
func Push(ctx context.Context, c *connection.Conn, name string, to spec.Source) (string, error) {
	if to.OCI == "" || strings.Contains(to.OCI, "@") {
		return "", errors.New("name where to push it as oci://REGISTRY/REPOSITORY:TAG")
	}
	s, err := state.ReadFresh(ctx, c)
	if err != nil {
		return "", err
	}
	images, err := state.StoredImages(ctx, c.Host, s, state.Users{})
	if err != nil {
		return "", err
	}
	asPath, _ := filepath.Abs(name) // without a working folder it matches nothing
	images = slices.DeleteFunc(images, func(i state.StoredImage) bool {
		return i.Kind != state.KindCommitted && i.Kind != string(layout.SharedBase) || i.ID != name && !slices.Contains(i.Sources, name) && !slices.Contains(i.Sources, asPath)
	})
	if len(images) == 0 {
		return "", fault.NotFound(fmt.Errorf("the host has no disk image %q: see `virtspace image ls`, or make one with `virtspace image commit`", redact.URL(name)))
	}
	chosen := images[len(images)-1]
	if newest := state.NewestCommitted(s, name, spec.Arch(chosen.Arch)); newest != nil {
		chosen.Content = newest.Content
	}
	if slices.ContainsFunc(images, func(i state.StoredImage) bool { return i.Arch != chosen.Arch || i.Arch == "" && i.ID != chosen.ID }) {
		return "", fmt.Errorf("%s stands for several images: name one by its id, from `virtspace image ls`", name)
	}
	return push(ctx, c.Host, chosen, to.OCI)
}

func push(ctx context.Context, host *libvirt.Host, stored state.StoredImage, reference string) (string, error) {
	caps, err := host.Node.Capabilities(ctx)
	if err != nil {
		return "", err
	}
	volume, label := stored.Content.Volume, "image "+path.Base(stored.Name)
	info, err := host.Volumes.Info(ctx, volume)
	if err != nil {
		return "", err
	}
	size := int64(info.Physical)
	pinned, err := registry.Push(ctx, reference, cmp.Or(stored.Arch, string(layout.ArchOf(caps.Arch))), size, func(out io.Writer) error {
		return host.Volumes.DownloadTo(ctx, volume, io.MultiWriter(out, progress.NewMeter(ctx, label, "pushing", size)), 0, size)
	})
	if err == nil {
		progress.Done(ctx, label, "pushed")
	}
	return "oci://" + pinned, err
}
