// Package page shows a host's workspaces in a browser, and starts, stops and snapshots them.
package page

import (
	"context"
	"crypto/tls"
	"embed"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/serve/watch"
)

//go:embed assets templates
var files embed.FS

const mostClients = 256

// Options are those of Open.
type Options struct {
	// Listen is HOST:PORT. Any but loopback takes the files of a certificate and its key.
	Listen, Certificate, Key string
	// Tell is given the link, which holds the token.
	Tell func(link string) error
	// PlanText writes a plan as the command line does.
	PlanText func(*plan.Plan) string
}

// Site is the page of one host.
type Site struct {
	conn     *connection.Conn
	watcher  *watch.Watcher
	listener net.Listener
	gate     *gate
	tasks    *tasks
	secrets  *secrets
	// streams has a place for each browser that may follow a log.
	streams chan struct{}
}

// Open listens, and tells the link. metrics answers this computer's own requests for /metrics, without the token.
func Open(c *connection.Conn, watcher *watch.Watcher, options Options, metrics http.Handler) (*Site, error) {
	listener, certificate, err := listen(options)
	if err != nil {
		return nil, err
	}
	s := &Site{
		conn: c, watcher: watcher, listener: listener, gate: newGate(listener.Addr().(*net.TCPAddr).AddrPort(), certificate, metrics),
		tasks: newTasks(options.PlanText), secrets: newSecrets(c.Host), streams: make(chan struct{}, 8),
	}
	if err := options.Tell(s.gate.link()); err != nil {
		listener.Close()
		return nil, err
	}
	return s, nil
}

func listen(options Options) (net.Listener, *tls.Certificate, error) {
	address, err := net.ResolveTCPAddr("tcp", options.Listen)
	var certificate *tls.Certificate
	switch {
	case err != nil:
		return nil, nil, fmt.Errorf("--listen takes HOST:PORT, such as 127.0.0.1:7717: %w", err)
	case (options.Certificate == "") != (options.Key == ""):
		return nil, nil, errors.New("--tls-cert and --tls-key go together")
	case options.Certificate != "":
		certificate = new(tls.Certificate)
		if *certificate, err = tls.LoadX509KeyPair(options.Certificate, options.Key); err != nil {
			return nil, nil, fmt.Errorf("--tls-cert and --tls-key take PEM files that belong together: %w", err)
		}
	case !address.IP.IsLoopback():
		return nil, nil, fmt.Errorf("whoever can use the page is as good as root on the host, so beyond loopback it takes TLS\n"+
			"fix: pass --tls-cert and --tls-key; or leave --listen on loopback, and reach it with `ssh -L %d:127.0.0.1:%[1]d`", address.Port)
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, nil, fmt.Errorf("%w\nfix: choose another address with --listen", err)
	}
	if certificate == nil {
		return listener, nil, nil
	}
	return tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{*certificate}, MinVersion: tls.VersionTLS12}), certificate, nil
}

// Serve returns once ctx has ended. The work that browsers have asked for ends with it.
func (s *Site) Serve(ctx context.Context) {
	const workspace = " /w/{project}/{name}"
	pages := http.NewServeMux()
	pages.Handle("GET /assets/{file}", http.FileServerFS(files))
	pages.HandleFunc("GET /{$}", s.showOverview)
	pages.HandleFunc("GET"+workspace, s.onMachine(s.showWorkspace))
	pages.HandleFunc("GET"+workspace+"/log", s.onMachine(s.streamLog))
	pages.HandleFunc("GET"+workspace+"/screen", s.onMachine(s.showScreen))
	pages.HandleFunc("POST"+workspace, s.onMachine(func(w http.ResponseWriter, r *http.Request, m watch.Machine) { s.act(ctx, w, r, m) }))
	Serve(ctx, s.listener, s.gate.guard(pages))
	s.tasks.running.Wait()
}

// Serve answers on a listener, within bounds, until ctx ends.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler) {
	server := &http.Server{
		Handler: http.MaxBytesHandler(handler, 4<<10), BaseContext: func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second, WriteTimeout: 2 * time.Minute, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: log.New(io.Discard, "", 0), // any stranger could fill it
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	_ = server.Serve(netutil.LimitListener(listener, mostClients)) // it ends only when it is closed
}

func (s *Site) onMachine(handle func(http.ResponseWriter, *http.Request, watch.Machine)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		view := s.watcher.View()
		if m, found := view.Find(r.PathValue("project"), r.PathValue("name")); found {
			handle(w, r, m)
		} else if !view.Loaded {
			render(w, http.StatusOK, "notice", notice{s.frame(view, "Loading"), "Reading the host…", ""})
		} else {
			render(w, http.StatusNotFound, "notice", notice{s.frame(view, "Not found"), "There is no such workspace", "It may have been removed or renamed."})
		}
	}
}
