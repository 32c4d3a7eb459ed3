package provider

import (
	"context"
	"encoding/json"
	"io"

	"github.com/hashicorp/go-plugin"
	"github.com/hashicorp/terraform-exec/tfexec"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6/tf6server"
)

// Lend answers the engines that virtspace starts, until lifeline ends. It first tells in one line of JSON where they find it.
func Lend(ctx context.Context, lifeline io.Reader, out io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	listening := make(chan *plugin.ReattachConfig)
	go func() {
		defer cancel()
		at := <-listening
		if json.NewEncoder(out).Encode(tfexec.ReattachConfig{
			Protocol: string(at.Protocol), ProtocolVersion: at.ProtocolVersion, Pid: at.Pid, Test: true,
			Addr: tfexec.ReattachConfigAddr{Network: at.Addr.Network(), String: at.Addr.String()},
		}) == nil {
			_, _ = io.Copy(io.Discard, lifeline) // however it ends
		}
	}()
	return tf6server.Serve(address, providerserver.NewProtocol6(new(virtspace)), tf6server.WithDebug(ctx, listening, make(chan struct{})))
}
