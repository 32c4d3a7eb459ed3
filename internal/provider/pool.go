package provider

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"github.com/virtspace/virtspace/internal/assist"
	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/layout"
)

type poolModel struct {
	Name string `tfsdk:"name"`
	Path string `tfsdk:"path"`
}

func (p *virtspace) poolResource() resource.Resource {
	return hostResource[poolModel]{
		host: p, name: "virtspace_pool",
		schema: schema.Schema{Description: "A pool of files that a destroy leaves while it holds anything, such as a kept disk.", Attributes: map[string]schema.Attribute{
			"name": schema.StringAttribute{Required: true, PlanModifiers: replaces, Description: "libvirt's name for it."},
			"path": schema.StringAttribute{Required: true, PlanModifiers: replaces, Description: "Its folder on the host."},
		}},
		read: func(ctx context.Context, conn *connection.Conn, m *poolModel) (bool, error) {
			pool, err := assist.FindPool(ctx, conn.Host, m.Name)
			if pool != nil && !pool.Active { // the libvirt provider would forget its volumes
				err = fmt.Errorf("pool %s is not active: run `virsh pool-start %[1]s`", m.Name)
			}
			return pool != nil, err
		},
		apply: func(ctx context.Context, conn *connection.Conn, _, m *poolModel) error {
			return assist.MakePool(ctx, conn.Host, layout.Pool(*m))
		},
		remove: func(ctx context.Context, conn *connection.Conn, m *poolModel) error {
			return assist.DropPool(ctx, conn.Host, m.Name)
		},
		movedFrom: "libvirt_pool",
		move: func(state []byte) (*poolModel, error) {
			var pool struct {
				Name   string
				Target struct{ Path string }
			}
			err := json.Unmarshal(state, &pool)
			return &poolModel{pool.Name, pool.Target.Path}, err
		},
	}
}
