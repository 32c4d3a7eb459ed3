package workspace

import (
	"context"

	"github.com/virtspace/virtspace/internal/bmc"
	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/farm"
)

type (
	// Farm is some of a project's machines, as an installer needs to know them.
	Farm = farm.Farm
	// FarmNode is one of those.
	FarmNode = farm.Node
	// FarmOptions are those of Farm.Write.
	FarmOptions = farm.WriteOptions
)

// FarmFormats are those that Farm.Write knows.
var FarmFormats = farm.Formats

// Metal has the verbs for machines that stand in for real servers.
type Metal struct{ conn *connection.Conn }

// Farm describes the named workspaces, or all. Only with credentials does it hold their BMCs' passwords.
func (m Metal) Farm(ctx context.Context, project Project, names []string, credentials bool) (*Farm, error) {
	return farm.Read(ctx, m.conn.Host, project, names, credentials)
}

// Authority returns, as PEM, the certificate that has signed those of the host's BMCs.
func (m Metal) Authority(ctx context.Context) ([]byte, error) {
	authority, err := bmc.OpenAuthority(ctx, m.conn.Host)
	if err != nil {
		return nil, err
	}
	return authority.PEM(), nil
}
