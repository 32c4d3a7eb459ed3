package libvirt

import (
	"bytes"
	"context"
	"strings"

	rpc "github.com/digitalocean/go-libvirt"
)

// Screenshot returns a picture of an active domain's screen: a PNG, or on older hosts a PPM.
func (d *Domains) Screenshot(ctx context.Context, id string) ([]byte, error) {
	var data bytes.Buffer
	err := d.host.withConnection(ctx, "take a picture of the screen", func(conn *connection) (bool, error) {
		ctx, cancel := withDeadline(ctx, callTimeout)
		defer cancel()
		return discard, conn.run(ctx, func(l *rpc.Libvirt) error {
			// The RPC client looks for the reply's media type in the stream's end, and so fails once all has come.
			if _, err := l.DomainScreenshot(domainRef(id), &data, 0, 0); err != nil && !strings.HasPrefix(err.Error(), "xdr:") {
				return err
			}
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	return data.Bytes(), nil
}
