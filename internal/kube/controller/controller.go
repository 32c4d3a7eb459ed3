// Package controller places Workspaces on Hosts, and has package workspace make their VMs.
package controller

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/internal/kube/hypervisor"
	"github.com/virtspace/virtspace/internal/kube/placement"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/spec"
	"github.com/virtspace/virtspace/workspace"
)

// Driver is what the controller uses of a hypervisor.Host.
type Driver interface {
	Inventory(context.Context) (*hypervisor.Inventory, error)
	Inspect(ctx context.Context, project workspace.Project, name string) (*hypervisor.Inspection, error)
	Up(context.Context, workspace.Project, *spec.Manifest, workspace.UpOptions) error
	Start(ctx context.Context, project workspace.Project, names []string, options workspace.WaitOptions) error
	Stop(ctx context.Context, project workspace.Project, names []string, options workspace.WaitOptions) error
	Down(context.Context, workspace.Project, workspace.DownOptions) error
	RemoveDisk(context.Context, hypervisor.KeptDisk) error
	SetAuthorizedKeys(ctx context.Context, project workspace.Project, name string, keys []string) error
	SetNetworkMode(context.Context, workspace.Project, spec.NetworkMode) (running []string, err error)
	Close()
}

// Dialer connects to a host.
type Dialer func(context.Context, hypervisor.Config) (Driver, error)

// DialLibvirt is the Dialer for real hosts.
func DialLibvirt(ctx context.Context, config hypervisor.Config) (Driver, error) {
	return hypervisor.Connect(ctx, config)
}

// Options are the controller's settings.
type Options struct {
	Dial Dialer
	// CredentialsNamespace holds the Hosts' Secrets, and the KeptDisks that have no namespace to be in.
	CredentialsNamespace string
	// Prefix starts the name of each project on a host.
	Prefix             string
	AgentDir, CacheDir string
	// Resync is how often a settled Workspace is looked at.
	Resync time.Duration
	// HostInterval is how often a Host is measured, and HostTimeout how long that may take.
	HostInterval, HostTimeout time.Duration
}

// fleet is what the reconcilers share.
type fleet struct {
	Options
	client client.Client
	// uncached sees what the last leader wrote, even at its last moment.
	uncached client.Reader
	// ledger is keyed by domain name.
	ledger *placement.Ledger
	hosts  hostTable
	// placing keeps a Host from going while a claim may be booking it.
	placing sync.RWMutex

	loading sync.Mutex
	loaded  bool
}

// Setup adds the reconcilers and metrics to a manager whose client caches no Secrets or roles.
func Setup(ctx context.Context, manager ctrl.Manager, options Options) error {
	f := &fleet{Options: options, client: manager.GetClient(), uncached: manager.GetAPIReader(), ledger: placement.NewLedger()}
	return errors.Join(f.setUpHosts(manager), f.setUpTemplates(manager), f.setUpClaims(ctx, manager), f.setUpKeptDisks(ctx, manager), f.setUpMetrics())
}

// loadLedger enters the recorded placements, once, before anything is decided.
func (f *fleet) loadLedger(ctx context.Context) error {
	f.loading.Lock()
	defer f.loading.Unlock()
	for next := ""; !f.loaded; {
		var page api.WorkspaceList
		if err := f.uncached.List(ctx, &page, client.Limit(500), client.Continue(next)); err != nil {
			return err
		}
		for i := range page.Items {
			if claim := &page.Items[i]; claim.Status.Host != "" {
				f.ledger.Record(f.domainOf(claim.Namespace, claim.Name), bookingOf(claim, amountOf(claim.Status.Reserved, placement.Amount{})))
			}
		}
		next = page.Continue
		f.loaded = next == ""
	}
	return nil
}

// projectName gives each namespace a project, and so a network, of its own.
// Only shortened names have the longest length, so no namespace can spell one.
func projectName(prefix, namespace string) string {
	const longest, hashed = 40, 16
	name := prefix + "-" + namespace
	if len(name) < longest {
		return name
	}
	return name[:longest-hashed] + layout.Digest(name)[:hashed]
}

// CheckPrefix refuses what could give two controllers on one host the same project.
func CheckPrefix(prefix string) error {
	if spec.CheckName(prefix) != nil || len(prefix) > 16 || strings.Contains(prefix, "-") {
		return errors.New("--prefix takes 1 to 16 lower-case letters and digits")
	}
	return nil
}

func (f *fleet) projectOf(namespace string) workspace.Project {
	return workspace.Project{Name: projectName(f.Prefix, namespace)}
}

func (f *fleet) domainOf(namespace, name string) string {
	return layout.DomainName(projectName(f.Prefix, namespace), name)
}
