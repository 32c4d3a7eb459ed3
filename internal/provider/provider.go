// Package provider is terraform-provider-virtspace: the agent and the wait for readiness, and
// what terraform-provider-libvirt cannot do to disks, networks and a domain's power.
package provider

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/version"
)

// address only names the provider in logs; the engine goes by its own.
const address = "localhost/virtspace/virtspace"

// Serve answers the engine that started this process.
func Serve(ctx context.Context) error {
	return providerserver.Serve(ctx, func() provider.Provider { return new(virtspace) }, providerserver.ServeOpts{Address: address})
}

// virtspace connects when a resource first needs libvirt, so the rest works without one.
type virtspace struct {
	mu sync.Mutex
	// config is nil while the provider's block has values that only apply will tell.
	config *connection.Config
	conn   *connection.Conn
	kept   []string
}

type providerModel struct {
	URI      types.String `tfsdk:"uri"`
	Jump     types.String `tfsdk:"jump"`
	AgentDir types.String `tfsdk:"agent_dir"`
	Keep     types.Set    `tfsdk:"keep"`
}

func (*virtspace) Metadata(_ context.Context, _ provider.MetadataRequest, response *provider.MetadataResponse) {
	response.TypeName, response.Version = "virtspace", version.Version
}

func (*virtspace) Schema(_ context.Context, _ provider.SchemaRequest, response *provider.SchemaResponse) {
	response.Schema.Attributes = map[string]schema.Attribute{
		"uri":       schema.StringAttribute{Optional: true, Description: "libvirt's URI. Default: VIRTSPACE_URI, LIBVIRT_DEFAULT_URI, then qemu:///system."},
		"jump":      schema.StringAttribute{Optional: true, Description: "An SSH destination to reach guests through."},
		"agent_dir": schema.StringAttribute{Optional: true, Description: "The folder with virtspace-agent-linux-ARCH. Default: the provider's own."},
		"keep": schema.SetAttribute{
			Optional: true, ElementType: types.StringType,
			Description: "Names of volumes that no virtspace_disk deletes. Unlike that resource's keep, this counts before it has been applied.",
		},
	}
}

func (p *virtspace) Configure(ctx context.Context, request provider.ConfigureRequest, response *provider.ConfigureResponse) {
	var model providerModel
	if response.Diagnostics.Append(request.Config.Get(ctx, &model)...); response.Diagnostics.HasError() || !request.Config.Raw.IsFullyKnown() {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	config := &connection.Config{
		URI:      cmp.Or(model.URI.ValueString(), os.Getenv("VIRTSPACE_URI"), os.Getenv("LIBVIRT_DEFAULT_URI")),
		Jump:     model.Jump.ValueString(),
		AgentDir: model.AgentDir.ValueString(),
	}
	if p.config != nil && p.config.URI != config.URI { // only one that is lent is configured twice
		response.Diagnostics.AddError("Two hosts", "Under --backend terraform, every virtspace provider must have the same uri: run the engine by hand.")
		return
	}
	var kept []string
	response.Diagnostics.Append(model.Keep.ElementsAs(ctx, &kept, false)...)
	p.config, p.kept = config, append(p.kept, kept...)
}

func (p *virtspace) keeps(volume string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Contains(p.kept, volume)
}

// logged sends a call's progress to the engine's log.
func logged(ctx context.Context) context.Context {
	return progress.With(ctx, func(event progress.Event) { tflog.Info(ctx, event.Subject+": "+event.Text+" "+event.Detail) })
}

var errUnconfigured = errors.New("the virtspace provider's block has values that are not known yet")

func (p *virtspace) connect(ctx context.Context) (conn *connection.Conn, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.config == nil {
		return nil, errUnconfigured
	}
	if p.conn == nil {
		p.conn, err = connection.Open(ctx, *p.config)
	}
	return p.conn, err
}

// refresh forgets a resource that is gone. Where the host is not known yet, the state stands.
func (p *virtspace) refresh(ctx context.Context, response *resource.ReadResponse, exists func(*connection.Conn) (bool, error)) {
	conn, err := p.connect(ctx)
	found := true
	if err == nil {
		found, err = exists(conn)
	}
	switch {
	case errors.Is(err, errUnconfigured):
	case err != nil:
		response.Diagnostics.AddError("Cannot read from libvirt", err.Error())
	case !found:
		response.State.RemoveResource(ctx)
	}
}

func (p *virtspace) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{
		func() resource.Resource { return agentResource{} },
		func() resource.Resource { return toolsResource{p} },
		func() resource.Resource { return readyResource{p} },
		p.diskResource, p.sizeResource, p.namesResource, p.poolResource, p.powerResource, p.entriesResource,
	}
}

func (*virtspace) DataSources(context.Context) []func() datasource.DataSource {
	return []func() datasource.DataSource{func() datasource.DataSource { return scriptSource{} }}
}

func fullyKnown(ctx context.Context, value attr.Value) bool {
	raw, err := value.ToTerraformValue(ctx)
	return err == nil && raw.IsFullyKnown()
}
