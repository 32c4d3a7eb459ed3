package workspace

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
)

// template is a booted guest's disk and memory, fit to be cloned.
type template struct {
	*content
	memory libvirt.Volume
	// head is the start of the save image as libvirt wrote it.
	head []byte
	// writing is held while the image has a clone's head that libvirt has yet to read.
	writing sync.Mutex
}

// pendingTemplate is looked for, or made, once for all machines that need it.
type pendingTemplate struct {
	once     sync.Once
	template *template
	err      error
}

func (w *warmer) templateFor(ctx context.Context, m *machine, want *layout.Machine, options WaitOptions) (*template, error) {
	host, err := w.hostKey()
	if err != nil {
		return nil, err
	}
	key, err := want.TemplateKey(m.domain.Config, host, w.scope)
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	if w.templates[key] == nil {
		w.templates[key] = new(pendingTemplate)
	}
	pending := w.templates[key]
	w.mu.Unlock()
	pending.once.Do(func() {
		if pending.template, pending.err = w.findTemplate(ctx, m, key); pending.template != nil || pending.err != nil {
			return
		}
		pending.err = w.locked(ctx, "template-"+key, func(ctx context.Context) (err error) {
			if pending.template, err = w.findTemplate(ctx, m, key); pending.template != nil || err != nil {
				return err
			}
			if err := w.makeTemplate(ctx, m, want, key, options); err != nil {
				return fmt.Errorf("no template could be made: %w", err)
			}
			if pending.template, err = w.findTemplate(ctx, m, key); pending.template == nil && err == nil {
				err = fmt.Errorf("the new template cannot be read")
			}
			return err
		})
	})
	return pending.template, pending.err
}

// findTemplate returns nil if there is no whole one. It discards the memory of one that it cannot read.
func (w *warmer) findTemplate(ctx context.Context, m *machine, key string) (*template, error) {
	s := new(survey)
	if err := s.readPools(ctx, w.host); err != nil {
		return nil, err
	}
	for _, stored := range contentsOf(s.poolAt(m.Build.Pool.Path)) {
		if stored.name.Kind != layout.SharedWarm || layout.TemplateKeyOf(stored.name) != key || !stored.complete() || len(stored.parts) != 2 {
			continue
		}
		found := &template{content: stored, memory: templatePart(m.Build.Pool, stored.name, layout.TemplateMemory)}
		var err error
		if found.head, err = w.readHead(ctx, templatePart(m.Build.Pool, stored.name, layout.TemplateHead)); err != nil {
			_ = w.deleteVolumes(ctx, stored.parts) // if that fails, the next command comes here again
			return nil, fmt.Errorf("the template cannot be used, and is discarded: %w", err)
		}
		return found, nil
	}
	return nil, nil
}

func templatePart(pool layout.Pool, name layout.SharedName, extension string) libvirt.Volume {
	name.Extension = extension
	return volumeIn(pool, name.String())
}

func (c *Client) readHead(ctx context.Context, volume libvirt.Volume) ([]byte, error) {
	const usualSize = 128 << 10
	head, err := c.host.Download(ctx, volume, 0, usualSize)
	if err != nil {
		return nil, err
	}
	size, err := layout.SaveHeadSize(head)
	if err == nil && size > int64(len(head)) {
		head, err = c.host.Download(ctx, volume, 0, size)
	}
	if err == nil && size > int64(len(head)) {
		err = fmt.Errorf("volume %s is cut short", volume.Name)
	}
	if err != nil {
		return nil, err
	}
	return head[:size], nil
}

// makeTemplate boots the template in the place of the machine that needs it,
// which gives it that machine's address, console log and reach.
func (w *warmer) makeTemplate(ctx context.Context, m *machine, want *layout.Machine, key string, options WaitOptions) (err error) {
	pool := m.Build.Pool
	name := layout.SharedName{Kind: layout.SharedWarm, Key: key + "_" + newID(), Extension: layout.FormatQCOW2}
	disk, memory, head := volumeIn(pool, name.String()), templatePart(pool, name, layout.TemplateMemory), templatePart(pool, name, layout.TemplateHead)
	defer func() {
		if err != nil {
			ctx, cancel := cleanupContext(ctx)
			defer cancel()
			_ = w.deleteVolumes(ctx, []libvirt.Volume{head, memory, disk}) // without a marker they do not count, and gc finds them
		}
	}()
	w.stage(m.Name, "making a template")
	booted, err := want.AsTemplate(m.domain.Config, disk.Path)
	if err != nil {
		return err
	}
	overlay := want.Root.XML()
	overlay.Name = disk.Name
	if err := w.host.CreateVolume(ctx, pool.Name, overlay); err != nil {
		return err
	}
	if err := w.bootAndSave(ctx, m, booted, memory, options); err != nil {
		return err
	}
	saved, err := w.readHead(ctx, memory)
	if err != nil {
		return err
	}
	if err := w.createWith(ctx, head, saved, 0); err != nil {
		return err
	}
	if err := w.createRef(ctx, volumeIn(pool, name.Ref(name.Key).String()), layout.TemplateTitle(m.Build.Image.Source, want.Spec)); err != nil {
		return err
	}
	return w.createRaw(ctx, volumeIn(pool, name.Marker(want.Root.Size).String()), 0)
}

func (w *warmer) bootAndSave(ctx context.Context, m *machine, booted *layout.Machine, memory libvirt.Volume, options WaitOptions) error {
	if err := cmp.Or(w.addEntries(), w.rewriteVolumes(ctx, booted, false)); err != nil {
		return err
	}
	stop, err := w.host.RunTransient(ctx, booted.Domain)
	if err != nil {
		return err
	}
	defer func() {
		// Left to the closing connection, this could come late enough to hit the cold boot.
		_ = w.host.CutPower(ctx, m.UUID())
		stop()
	}()
	waiter := w.newWaiter(m, options.Timeout)
	waiter.goal, waiter.justStarted = string(protocol.StageTemplate), true
	if err := waiter.wait(ctx); err != nil {
		return err
	}
	w.stage(m.Name, "saving the template")
	// The volume makes the file known to the pool.
	if err := w.createRaw(ctx, memory, 0); err != nil {
		return err
	}
	return w.host.Save(ctx, m.UUID(), memory.Path)
}
