package bmc

import (
	"context"
	"fmt"
	"net"
	"strconv"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
)

// SystemsPath is followed by a machine's BMCName.
const SystemsPath = "/redfish/v1/Systems/"

// Access is what a client needs of a machine's BMC.
type Access struct {
	// URL is the system's own.
	URL      string `json:"url"`
	Username string `json:"username"`
	// Password is empty unless it was asked for.
	Password string `json:"password,omitempty"`
}

// AccessTo is nil for a machine without a BMC.
func AccessTo(ctx context.Context, host *libvirt.Host, m *state.Machine) (access *Access, err error) {
	if m.BMC == nil {
		return nil, nil
	}
	name := m.BMC.Listen.Addr().String()
	if m.BMC.Listen.Addr().IsUnspecified() {
		name, err = host.Node.Name(ctx)
	}
	return &Access{URL: "https://" + net.JoinHostPort(name, strconv.Itoa(int(m.BMC.Listen.Port()))) + SystemsPath + m.BMCName(), Username: m.BMCName()}, err
}

// ReadKey returns what the passwords of a pool's machines are made from.
func ReadKey(ctx context.Context, host *libvirt.Host, pool layout.Pool) (layout.HashKey, error) {
	s := new(state.Survey)
	if err := s.ReadPools(ctx, host); err != nil {
		return nil, err
	}
	key, missing, err := state.ReadHashKey(ctx, host, s, pool)
	if err == nil && missing {
		err = fmt.Errorf("pool %s is not active, or has lost the key that BMCs' passwords are made from: run `virtspace up`", pool.Name)
	}
	return key, err
}
