package provider

import (
	"cmp"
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
			had := cmp.Or(prior, new(namesModel)).Markers
			if err := assist.PutNames(ctx, conn.Host, without(m.Markers, had)); err != nil {
				return err
			}
			return assist.DropIdleNames(ctx, conn.Host, without(had, m.Markers))
		},
		remove: func(ctx context.Context, conn *connection.Conn, m *namesModel) error {
			return assist.DropIdleNames(ctx, conn.Host, m.Markers)
		},
	}
}

func without(markers, others []string) []string {
	return slices.DeleteFunc(slices.Clone(markers), func(marker string) bool { return slices.Contains(others, marker) })
}
