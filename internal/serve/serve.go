// Package serve is the one optional process on a libvirt host: it passes ports on, runs BMCs, does the upkeep, and shows a page.
// It keeps nothing of its own.
package serve

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"syscall"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/image"
	"github.com/virtspace/virtspace/internal/jobs"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/serve/metrics"
	"github.com/virtspace/virtspace/internal/serve/page"
	"github.com/virtspace/virtspace/internal/serve/ports"
	"github.com/virtspace/virtspace/internal/serve/redfish"
	"github.com/virtspace/virtspace/internal/serve/upkeep"
	"github.com/virtspace/virtspace/internal/serve/watch"
)

// PageOptions are those of Page, and a part of Options.
type PageOptions = page.Options

// Options are those of Run.
type Options struct {
	Page PageOptions
	// MetricsListen, if set, is a further address that serves only the metrics, to anybody.
	MetricsListen string
	// WithHost says that this process starts and ends with the host, so that it can do the same for the workspaces.
	WithHost bool
	// Media say what a BMC may be made to fetch.
	Media image.MediaRules
	// Jobs are the settings for new standby VMs.
	Jobs jobs.Options
}

// Run serves until ctx ends, which is no error.
func Run(ctx context.Context, config connection.Config, options Options) error {
	c, err := connection.Open(ctx, config)
	if err != nil {
		return err
	}
	defer c.Close()
	sign, err := announce(c.Host)
	if err != nil {
		return err
	}
	defer sign.Close()

	watcher := watch.New(c)
	keeper := upkeep.New(c, watcher)
	// Guests that shut down with the host may still need each other's ports.
	lifetime, end := context.WithCancel(context.WithoutCancel(ctx))
	var parts sync.WaitGroup
	defer parts.Wait()
	defer end()
	proxy := ports.New(ports.DefaultLimits, func(project string, machines []string) { keeper.Wake(ctx, project, machines) })
	measured := metrics.Handler(watcher, proxy)
	if options.MetricsListen != "" {
		listener, err := net.Listen("tcp", options.MetricsListen)
		if err != nil {
			return fmt.Errorf("--metrics-listen: %w", err)
		}
		only := http.NewServeMux()
		only.Handle("GET /metrics", measured)
		parts.Go(func() { page.Serve(lifetime, listener, only) })
	}
	site, err := page.Open(c, watcher, options.Page, measured)
	if err != nil {
		return err
	}
	parts.Go(func() { watcher.Run(lifetime) })
	parts.Go(func() { publish(lifetime, watcher, proxy) })
	parts.Go(func() { site.Serve(ctx) })
	parts.Go(func() { redfish.New(c, watcher, options.Media).Run(ctx) })
	parts.Go(func() { keeper.Run(ctx, proxy, options.Jobs) })
	if options.WithHost {
		return keeper.FollowHost(ctx)
	}
	<-ctx.Done()
	return nil
}

// announce also keeps a second process from serving the same host.
func announce(host *libvirt.Host) (net.PacketConn, error) {
	if !host.Local() {
		return nil, errors.New("serve listens on the libvirt host's ports, so it runs only there; from here, `virtspace ui` shows the page")
	}
	name := layout.ServeSocket
	if host.Session() {
		name = layout.SessionServeSocket + strconv.Itoa(os.Getuid())
	}
	sign, err := net.ListenPacket("unixgram", name)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, errors.New("another `virtspace serve` runs on this host, maybe as the service; `virtspace ui` shows the page beside it")
	}
	return sign, err
}

// Page serves only the page, for any host, until ctx ends.
func Page(ctx context.Context, config connection.Config, options PageOptions) error {
	c, err := connection.Open(ctx, config)
	if err != nil {
		return err
	}
	defer c.Close()
	watcher := watch.New(c)
	site, err := page.Open(c, watcher, options, http.NotFoundHandler())
	if err != nil {
		return err
	}
	var watching sync.WaitGroup
	watching.Go(func() { watcher.Run(ctx) })
	site.Serve(ctx)
	watching.Wait()
	return nil
}
