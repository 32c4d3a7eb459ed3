package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/virtspace/virtspace/internal/serve"
	"github.com/virtspace/virtspace/workspace"
)

// serveCommands run until they are told to end.
type serveCommands struct{ *app }

func (c serveCommands) serveCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "serve",
		Short: "Keep ports open, run BMCs, do the host's upkeep, and serve a web page",
		Long: "Run it on the libvirt host, for all projects. It passes `ports` on to the machines that\n" +
			"are ready, runs BMCs, ends leases, refills standby VMs, carries out `idle_stop`, and answers\n" +
			"Prometheus at /metrics. It keeps no state, and no other command needs it.",
		Example: "  virtspace serve\n  virtspace serve --listen 0.0.0.0:7717 --tls-cert host.pem --tls-key host.key",
		Args:    between(0, 0),
	}
	var options serve.Options
	c.pageFlags(command, &options.Page, "127.0.0.1:7717")
	command.Flags().StringVar(&options.MetricsListen, "metrics-listen", "", "also serve /metrics at this `address`, to anybody who reaches it")
	command.Flags().BoolVar(&options.WithHost, "with-host", false, "start and stop the autostart workspaces in order; only for a service that starts with the host")
	command.Flags().BoolVar(&options.Media.Local, "local-media", false, "let a BMC fetch media from the host's loopback, and from link-local addresses")
	command.Flags().BoolVar(&options.Media.Unverified, "unverified-media", false, "let a BMC fetch media from an HTTPS server whose certificate the host does not trust")
	command.RunE = func(command *cobra.Command, _ []string) error {
		config, err := c.config()
		if err != nil {
			return err
		}
		if options.Jobs, err = (jobCommands(c)).jobOptions(blueprint{}, 0); err != nil {
			return err
		}
		outliveBrokenPipes()
		return serve.Run(command.Context(), config, options)
	}
	return command
}

func (c serveCommands) uiCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "ui",
		Short:   "Serve only the web page, for any libvirt host",
		Long:    "It prints a link, and runs until Ctrl-C. Whoever has that link is as good as root on the host.",
		Example: "  virtspace ui\n  virtspace ui -c qemu+ssh://lab/system",
		Args:    between(0, 0),
	}
	var options serve.PageOptions
	c.pageFlags(command, &options, "127.0.0.1:0")
	command.RunE = func(command *cobra.Command, _ []string) error {
		config, err := c.config()
		if err != nil {
			return err
		}
		return serve.Page(command.Context(), config, options)
	}
	return command
}

func (c serveCommands) pageFlags(command *cobra.Command, options *serve.PageOptions, listen string) {
	flags := command.Flags()
	flags.StringVar(&options.Listen, "listen", listen, "the page's `address`; any but loopback needs TLS")
	flags.StringVar(&options.Certificate, "tls-cert", "", "the PEM `file` with the page's certificate")
	flags.StringVar(&options.Key, "tls-key", "", "the PEM `file` with its key")
	linkFile := flags.String("link-file", "", "write the link to this `file` instead of printing it, which keeps its token out of a log")
	options.Tell = func(link string) error { return c.tellLink(command.Context(), link, *linkFile) }
	options.PlanText = func(plan *workspace.Plan) string {
		var text strings.Builder
		printPlanIn(&text, plan, false)
		return text.String()
	}
}

func (c serveCommands) tellLink(ctx context.Context, link, file string) error {
	if file == "" {
		_, err := fmt.Fprintln(c.stdout, link)
		return err
	}
	err := copyWhole(ctx, file, strings.NewReader(link+"\n"))
	if err == nil {
		c.progress.report(workspace.Event{Kind: workspace.EventNote, Text: "the page's link is in " + file})
	}
	return err
}
