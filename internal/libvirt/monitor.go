package libvirt

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	rpc "github.com/digitalocean/go-libvirt"
)

// SetBootOrder has a running domain boot from the devices in order at its next reset, and from no other of all.
// libvirt's own order is fixed for as long as QEMU runs, so this speaks to QEMU, for which libvirt logs the domain as tainted.
func (d *Domains) SetBootOrder(ctx context.Context, id string, all, order []string) error {
	return d.host.call(ctx, "set the boot order", func(l *rpc.Libvirt) error {
		for _, alias := range all { // no two may have one place, even for a moment
			if err := setBootIndex(l, id, alias, -1); err != nil {
				return err
			}
		}
		for place, alias := range order {
			if err := setBootIndex(l, id, alias, place+1); err != nil {
				return err
			}
		}
		return nil
	})
}

func setBootIndex(l *rpc.Libvirt, id, alias string, index int) error {
	path, err := json.Marshal("/machine/peripheral/" + alias)
	if err != nil {
		return err
	}
	text, err := l.QEMUDomainMonitorCommand(domainRef(id), fmt.Sprintf(`{"execute": "qom-set", "arguments": {"path": %s, "property": "bootindex", "value": %d}}`, path, index), 0)
	if err != nil {
		return err
	}
	var answer struct{ Error *struct{ Desc string } }
	if err := json.Unmarshal([]byte(text), &answer); err != nil || answer.Error == nil {
		return err
	}
	return errors.New(answer.Error.Desc)
}
