package provider

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/virtspace/virtspace/internal/assist"
	"github.com/virtspace/virtspace/internal/boot"
	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/libvirt"
)

type powerModel struct {
	Domain      types.String `tfsdk:"domain"`
	Name        types.String `tfsdk:"name"`
	Running     types.Bool   `tfsdk:"running"`
	StopTimeout types.Int64  `tfsdk:"stop_timeout"`
	ForceStop   types.Bool   `tfsdk:"force_stop"`
	IPTimeout   types.Int64  `tfsdk:"ip_timeout"`

	IP       types.String `tfsdk:"ip"`
	Revision types.String `tfsdk:"revision"`
}

func (p *virtspace) powerResource() resource.Resource {
	seconds := func(least int64, description string) schema.Attribute {
		return schema.Int64Attribute{Optional: true, Validators: []validator.Int64{int64validator.Between(least, 1e9)}, Description: description}
	}
	return hostResource[powerModel]{
		host: p, name: "virtspace_power",
		schema: schema.Schema{Description: "Starts and stops a libvirt_domain that has running = false. Replacing it shuts the guest down first.", Attributes: map[string]schema.Attribute{
			"domain":       schema.StringAttribute{Required: true, PlanModifiers: replaces, Description: "The domain's UUID."},
			"name":         schema.StringAttribute{Optional: true, PlanModifiers: replaces, Description: "The name that the domain is to have. It keeps its UUID, UEFI variables and TPM state."},
			"running":      schema.BoolAttribute{Optional: true, Description: "Whether the guest is to run; any other state is drift. Without it, the guest is started and stopped by others."},
			"stop_timeout": seconds(1, "The seconds that the guest has to shut down. Default: 120."),
			"force_stop":   schema.BoolAttribute{Optional: true, Description: "Cut the power after stop_timeout, instead of failing."},
			"ip_timeout":   seconds(0, "The seconds to wait for a DHCP lease, if no reservation tells the address. Default: 0."),

			"ip":       schema.StringAttribute{Computed: true, Description: "The address of the first NIC; null if it is not known."},
			"revision": schema.StringAttribute{Computed: true, Description: "New whenever an apply may have started the guest."},
		}},
		apply: applyPower, read: readPower,
		remove: func(ctx context.Context, conn *connection.Conn, m *powerModel) error {
			domain, err := assist.FindDomain(ctx, conn, m.Domain.ValueString())
			if err == nil {
				err = m.stop(ctx, domain)
			}
			return libvirt.IgnoreNotFound(err)
		},
	}
}

func (m *powerModel) stop(ctx context.Context, domain *assist.Domain) error {
	return domain.Stop(ctx, cmp.Or(time.Duration(m.StopTimeout.ValueInt64())*time.Second, boot.DefaultStopTimeout), m.ForceStop.ValueBool())
}

func applyPower(ctx context.Context, conn *connection.Conn, _, m *powerModel) error {
	domain, err := assist.FindDomain(ctx, conn, m.Domain.ValueString())
	if err == nil {
		err = domain.Prepare(ctx, m.Name.ValueString())
	}
	switch {
	case err != nil || m.Running.IsNull():
	case m.Running.ValueBool():
		err = domain.Start(ctx)
	default:
		err = m.stop(ctx, domain)
	}
	if err != nil {
		return err
	}
	m.IP, m.Revision = types.StringNull(), types.StringValue(rand.Text())
	return m.findIP(ctx, domain, time.Duration(m.IPTimeout.ValueInt64())*time.Second)
}

// findIP keeps the last address while there is none.
func (m *powerModel) findIP(ctx context.Context, domain *assist.Domain, patience time.Duration) error {
	address, err := domain.Address(ctx, patience)
	if address.IsValid() {
		m.IP = types.StringValue(address.String())
	}
	return err
}

func readPower(ctx context.Context, conn *connection.Conn, m *powerModel) (bool, error) {
	domain, err := assist.FindDomain(ctx, conn, m.Domain.ValueString())
	if err != nil {
		return false, libvirt.IgnoreNotFound(err)
	}
	if !m.Running.IsNull() {
		m.Running = types.BoolValue(domain.Runs())
	}
	return true, m.findIP(ctx, domain, 0)
}
