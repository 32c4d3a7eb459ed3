package libvirt

import (
	"bytes"
	"context"
	"strings"

	rpc "github.com/digitalocean/go-libvirt"
)

// Screenshot returns a picture of an active domain's screen, with its media type: PNG, or on older hosts PPM.
func (d *Domains) Screenshot(ctx context.Context, id string) (picture []byte, mediaType string, err error) {
	var data bytes.Buffer
	var types rpc.OptString
	err = d.host.withConnection(ctx, "take a picture of the screen", func(conn *connection) (bool, error) {
		ctx, cancel := withDeadline(ctx, callTimeout)
		defer cancel()
		return discard, conn.run(ctx, func(l *rpc.Libvirt) (err error) {
			types, err = l.DomainScreenshot(domainRef(id), &data, 0, 0)
			return err
		})
	})
	if err != nil {
		return nil, "", err
	}
	return data.Bytes(), strings.Join(types, ""), nil
}
