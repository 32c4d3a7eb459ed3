package workspace

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/virtspace/virtspace/internal/image"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/plaintext"
	"github.com/virtspace/virtspace/internal/redact"
	"github.com/virtspace/virtspace/spec"
)

// Image is a shared volume on the host, or an entry of the catalogue.
type Image struct {
	// Name is a committed image's, a catalogue entry's, or the source that the content came from.
	Name string `json:"name"`
	// ID is empty for what is not on the host.
	ID string `json:"id"`
	// Kind is base, committed, warm, iso, blank, tools, or catalogue for what is not on the host.
	Kind string `json:"kind"`
	// Sources are all the names that lead to it.
	Sources   []string `json:"sources,omitempty"`
	Arch      string   `json:"arch,omitempty"`
	SizeBytes uint64   `json:"size_bytes"`
	UsedBytes uint64   `json:"used_bytes"`
	// UsedBy lists domains, and overlays that belong to none.
	UsedBy []string `json:"used_by"`
	Pool   string   `json:"pool,omitempty"`
	Volume string   `json:"volume,omitempty"`

	content *content
}

const kindCommitted = "committed"

// Images lists what the host has, and then the catalogue's other names.
func (c *Client) Images(ctx context.Context) ([]Image, error) {
	s, err := c.survey(ctx)
	if err != nil {
		return nil, err
	}
	images, err := c.storedImages(ctx, s)
	for _, name := range slices.Sorted(maps.Keys(c.catalogue)) {
		if !slices.ContainsFunc(images, func(i Image) bool {
			return slices.ContainsFunc(i.Sources, func(source string) bool { return strings.EqualFold(source, name) })
		}) {
			images = append(images, Image{Name: name, Kind: "catalogue", Arch: strings.Join(slices.Sorted(maps.Keys(c.catalogue[name])), ","), UsedBy: []string{}})
		}
	}
	return images, err
}

func (c *Client) storedImages(ctx context.Context, s *survey) ([]Image, error) {
	used, owned := s.attachments(nil), s.attachments(nil)
	// A domain stands for its own overlays.
	err := c.addOverlays(ctx, s, used, func(v libvirt.Volume) bool {
		name, ours := layout.ParseVolumeName(v.Name)
		return !ours || name.Role != layout.RoleRoot || !slices.ContainsFunc(s.machines, func(m *machine) bool { return m.ID == name.ID && len(owned[v.Path]) > 0 })
	})
	if err != nil {
		return nil, err
	}
	var images []Image
	for _, pool := range s.pools {
		for _, stored := range contentsOf(pool) {
			if !stored.complete() {
				continue
			}
			described, err := c.describeImage(ctx, stored)
			if libvirt.IgnoreNotFound(err) != nil {
				return nil, err
			}
			described.UsedBy = append([]string{}, used[stored.volume.Path]...)
			images = append(images, described)
		}
	}
	slices.SortFunc(images, func(a, b Image) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), compareNames(a.Name, b.Name), cmp.Compare(a.Volume, b.Volume))
	})
	return images, nil
}

func (c *Client) describeImage(ctx context.Context, stored *content) (Image, error) {
	described := Image{
		ID: layout.Digest(stored.name.Content())[:12], Kind: string(stored.name.Kind), SizeBytes: stored.size,
		Pool: stored.volume.Pool, Volume: stored.volume.Name, content: stored,
	}
	for _, ref := range stored.refs {
		text, err := c.host.Download(ctx, ref, 0, 8<<10)
		if errors.Is(err, libvirt.ErrDisconnected) {
			return described, err
		}
		var about refContent
		if json.Unmarshal(text, &about) == nil && !slices.Contains(described.Sources, about.Source) {
			described.Sources = append(described.Sources, plaintext.Line(about.Source))
		}
	}
	slices.Sort(described.Sources)
	if committed := committedOf(stored); committed != nil {
		described.Kind, described.Sources, described.Arch = kindCommitted, []string{committed.title}, string(committed.arch)
	}
	unnamed := map[layout.SharedKind]string{layout.SharedTools: "agent tools", layout.SharedBlank: "blank " + spec.Size(stored.size).String()}
	described.Name = cmp.Or(append(slices.Clone(described.Sources), unnamed[stored.name.Kind], described.ID)...)
	info, err := c.host.VolumeInfo(ctx, stored.volume)
	described.UsedBytes = info.Allocation
	for _, part := range stored.parts {
		info, _ := c.host.VolumeInfo(ctx, part) // a part that has just gone takes no space
		described.UsedBytes += info.Allocation
	}
	return described, err
}

// Pull puts an image in the settings' pool. A download
// is made afresh; machines that use an earlier one keep it.
func (c *Client) Pull(ctx context.Context, from spec.Source, arch spec.Arch) error {
	s, err := c.survey(ctx)
	if err != nil {
		return err
	}
	caps, err := c.host.Capabilities(ctx)
	if err != nil {
		return err
	}
	pool, err := c.choosePool(s, c.config.Pool)
	if err != nil {
		return err
	}
	src, err := c.identify(ctx, s, sourceID{Source: from, arch: cmp.Or(arch, layout.ArchOf(caps.Arch))})
	if err != nil {
		return err
	}
	defer src.close()
	pinned := src.download.URL == "" || src.download.SHA256 != ""
	if src.lookUp(s.pool(pool.Name)); src.stored && pinned {
		c.done(src.label(), "on the host")
		return nil
	}
	src.name = layout.SharedName{}
	return c.store(ctx, src, pool, true, func() error { return c.ensurePool(ctx, s, pool) })
}

var errImagesBusy = errors.New("another virtspace process is making workspaces, and may be about to use an image: try again when it has finished")

// RemoveImages deletes images by name, source or id. One that is in use is refused.
func (c *Client) RemoveImages(ctx context.Context, names []string, review Review) error {
	return c.sweepImages(ctx, review, func(images []Image) (chosen []Image, err error) {
		for _, name := range names {
			matches := slices.DeleteFunc(slices.Clone(images), func(i Image) bool {
				absolute, _ := filepath.Abs(name) // without a working folder it matches nothing
				return i.ID != name && i.Volume != name && !slices.ContainsFunc(i.Sources, func(source string) bool {
					return source == redact.URL(name) || source == absolute || !strings.Contains(name, "/") && strings.EqualFold(source, name)
				})
			})
			if len(matches) == 0 {
				return nil, fmt.Errorf("the host has no image %q: see `virtspace image ls`", redact.URL(name))
			}
			for _, match := range matches {
				if len(match.UsedBy) > 0 {
					return nil, fmt.Errorf("image %s (id %s) is in use by %s: take that down first", match.Name, match.ID, strings.Join(match.UsedBy, ", "))
				}
			}
			chosen = append(chosen, slices.DeleteFunc(matches, func(match Image) bool {
				return slices.ContainsFunc(chosen, func(i Image) bool { return i.content == match.content })
			})...)
		}
		return chosen, nil
	})
}

// PruneImages deletes the images that nothing uses, committed ones apart, and this client's unfinished downloads.
func (c *Client) PruneImages(ctx context.Context, review Review) error {
	err := c.sweepImages(ctx, review, func(images []Image) ([]Image, error) {
		return unused(images), nil
	})
	if err == nil {
		_, err = image.PruneDownloads(c.config.CacheDir)
	}
	return err
}

// unused has the templates first, and then also the bases that only they use.
func unused(images []Image) (chosen []Image) {
	stays := func(user string) bool {
		return !slices.ContainsFunc(chosen, func(i Image) bool { return i.Volume == user })
	}
	for _, templates := range []bool{true, false} {
		for _, candidate := range images {
			if (candidate.Kind == string(layout.SharedWarm)) == templates && candidate.Kind != kindCommitted && !slices.ContainsFunc(candidate.UsedBy, stays) {
				chosen = append(chosen, candidate)
			}
		}
	}
	return chosen
}

func (c *Client) sweepImages(ctx context.Context, review Review, choose func([]Image) ([]Image, error)) error {
	return c.sweep(ctx, review, func(ctx context.Context, s *survey, busy activity, _ *Plan) (found []garbage, err error) {
		if busy.anything {
			return nil, errImagesBusy
		}
		if len(s.newer) > 0 {
			return nil, s.newer[0]
		}
		// Overlays in a pool that is not active cannot be seen.
		if at := slices.IndexFunc(s.pools, func(p *libvirt.Pool) bool { return !p.Active && ownPool(p) }); at >= 0 {
			return nil, fmt.Errorf("pool %s is not active, so what its volumes use is not known: run `virsh pool-start %[1]s`", s.pools[at].Name)
		}
		images, err := c.storedImages(ctx, s)
		if err == nil {
			images, err = choose(images)
		}
		for _, chosen := range images {
			step := Step{Resource: ResourceImage, Name: chosen.Name, Action: ActionDelete, Detail: chosen.Kind, Destroys: []string{chosen.Volume}}
			found = append(found, garbage{step, func(ctx context.Context) error { return c.deleteVolumes(ctx, chosen.content.volumes()) }})
		}
		return found, err
	})
}
