package provider

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/booldefault"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/virtspace/virtspace/internal/assist"
	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/spec"
)

// sizeModel is a volume that has at least a size.
type sizeModel struct {
	Pool  types.String `tfsdk:"pool"`
	Name  types.String `tfsdk:"name"`
	Bytes types.Int64  `tfsdk:"bytes"`
}

type diskModel struct {
	sizeModel
	Keep   types.Bool   `tfsdk:"keep"`
	Origin types.String `tfsdk:"origin"`
	Path   types.String `tfsdk:"path"`
}

func sizeAttributes() map[string]schema.Attribute {
	return map[string]schema.Attribute{
		"pool": schema.StringAttribute{Required: true, PlanModifiers: replaces, Description: "An active pool of files."},
		"name": schema.StringAttribute{
			Required: true, PlanModifiers: replaces, Description: "The volume's name.",
			Validators: []validator.String{stringvalidator.RegexMatches(regexp.MustCompile(`^[^/]+$`), "must be a file's name, without a folder")},
		},
		"bytes": schema.Int64Attribute{Required: true, Validators: []validator.Int64{int64validator.AtLeast(1)}, Description: "A larger size grows it in place, also under a running guest."},
	}
}

func (m *sizeModel) bytes() uint64 { return uint64(m.Bytes.ValueInt64()) }

// read takes a volume that is larger for one that is right.
func (m *sizeModel) read(ctx context.Context, conn *connection.Conn) (bool, error) {
	size, err := assist.SizeOf(ctx, conn.Host, m.Pool.ValueString(), m.Name.ValueString())
	m.Bytes = types.Int64Value(int64(min(size, m.bytes())))
	return size > 0, err
}

// refuseShrinking lets a volume that is made anew have any size.
func refuseShrinking(prior, planned *sizeModel) error {
	if !planned.Pool.Equal(prior.Pool) || !planned.Name.Equal(prior.Name) || planned.Bytes.IsUnknown() || planned.bytes() >= prior.bytes() {
		return nil
	}
	return fmt.Errorf("volume %s is %s, and a disk cannot shrink to %s: keep it at %d bytes or more", prior.Name.ValueString(), spec.Size(prior.bytes()), spec.Size(planned.bytes()), prior.bytes())
}

func (p *virtspace) sizeResource() resource.Resource {
	return hostResource[sizeModel]{
		host: p, name: "virtspace_disk_size", check: refuseShrinking,
		schema: schema.Schema{Description: "Grows a volume that something else has made.", Attributes: sizeAttributes()},
		read:   func(ctx context.Context, conn *connection.Conn, m *sizeModel) (bool, error) { return m.read(ctx, conn) },
		apply: func(ctx context.Context, conn *connection.Conn, _, m *sizeModel) error {
			return assist.Grow(ctx, conn.Host, m.Pool.ValueString(), m.Name.ValueString(), m.bytes())
		},
	}
}

func (m *diskModel) disk() assist.Disk {
	return assist.Disk{Pool: m.Pool.ValueString(), Name: m.Name.ValueString(), Bytes: m.bytes(), Keep: m.Keep.ValueBool(), Origin: layout.OriginKey(m.Origin.ValueString())}
}

func (p *virtspace) diskResource() resource.Resource {
	attributes := sizeAttributes()
	attributes["keep"] = schema.BoolAttribute{Optional: true, Computed: true, Default: booldefault.StaticBool(false), Description: "A destroy leaves it, and the next apply goes on with its data."}
	attributes["origin"] = schema.StringAttribute{Optional: true, Description: "What an export sets, so that another folder cannot take a kept disk."}
	attributes["path"] = schema.StringAttribute{Computed: true, PlanModifiers: stable, Description: "The volume's file."}
	return hostResource[diskModel]{
		host: p, name: "virtspace_disk",
		schema: schema.Schema{Description: "A qcow2 data disk that can grow, and be kept.", Attributes: attributes},
		read:   func(ctx context.Context, conn *connection.Conn, m *diskModel) (bool, error) { return m.read(ctx, conn) },
		check:  func(prior, planned *diskModel) error { return refuseShrinking(&prior.sizeModel, &planned.sizeModel) },
		apply: func(ctx context.Context, conn *connection.Conn, prior, m *diskModel) error {
			if prior != nil {
				return m.disk().Update(ctx, conn)
			}
			file, err := m.disk().Create(ctx, conn)
			m.Path = types.StringValue(file)
			return err
		},
		remove: func(ctx context.Context, conn *connection.Conn, m *diskModel) error {
			disk := m.disk()
			disk.Keep = disk.Keep || p.keeps(disk.Name)
			return disk.Delete(ctx, conn)
		},
		movedFrom: "libvirt_volume", move: moveVolume,
	}
}

func moveVolume(state []byte) (*diskModel, error) {
	var volume struct {
		Pool, Name, Path string
		Capacity         int64
	}
	err := json.Unmarshal(state, &volume)
	return &diskModel{
		sizeModel: sizeModel{types.StringValue(volume.Pool), types.StringValue(volume.Name), types.Int64Value(volume.Capacity)},
		Keep:      types.BoolValue(false), Path: types.StringValue(volume.Path),
	}, err
}
