package provider

import (
	"context"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/virtspace/virtspace/internal/assist"
	"github.com/virtspace/virtspace/internal/connection"
)

type namesModel struct {
	Markers []string `tfsdk:"markers"`
}

func (p *virtspace) namesResource() resource.Resource {
	return hostResource[namesModel]{
		host: p, name: "virtspace_disk_names",
		schema: schema.Schema{Description: "What an export writes for renamed disks, whose files keep their first names.", Attributes: map[string]schema.Attribute{
			"markers": schema.SetAttribute{Required: true, ElementType: types.StringType, Description: "Empty volumes, as POOL/VOLUME, whose names tell the new ones."},
		}},
		// A marker goes with its disk, and must not come back.
		read: func(context.Context, *connection.Conn, *namesModel) (bool, error) { return true, nil },
		apply: func(ctx context.Context, conn *connection.Conn, prior, m *namesModel) error {
			return assist.PutNames(ctx, conn.Host, slices.DeleteFunc(slices.Clone(m.Markers), func(marker string) bool { return prior != nil && slices.Contains(prior.Markers, marker) }))
		},
		remove: func(ctx context.Context, conn *connection.Conn, m *namesModel) error {
			return assist.DropIdleNames(ctx, conn.Host, m.Markers)
		},
	}
}
