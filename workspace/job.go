package workspace

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/spec"
)

// DefaultJobTTL is how long a job's machine outlives the process that ran it.
const DefaultJobTTL = 10 * time.Minute

// JobOptions are those of StartJob.
type JobOptions struct {
	// Project names the job's own project; by default it is a new, random one.
	Project string
	// Origin is the project that the workspace comes from, whose warm templates the job may use.
	Origin string
	// MemoryReserve is left to the host; zero is DefaultMemoryReserve.
	MemoryReserve spec.Size
	// MemoryLimit, unless zero, caps the memory of all the host's guests together.
	MemoryLimit spec.Size
	// Timeout replaces the workspace's agent.timeout.
	Timeout time.Duration

	requireWarm bool
}

// Job is a throwaway machine in a project of its own. Its lease is renewed until Remove or Leave.
type Job struct {
	Project Project
	// Workspace is the machine's name.
	Workspace string

	client *Client
	leave  func()
}

// StartJob makes one machine like a workspace of the manifest, once the host
// has memory for it, and waits until it is ready. It reaps expired workspaces
// in passing. If it fails, it leaves nothing.
func (c *Client) StartJob(ctx context.Context, manifest *spec.Manifest, workspace spec.Workspace, options JobOptions) (*Job, error) {
	job := &Job{Project: Project{Name: cmp.Or(options.Project, "run-"+newID()), Folder: manifest.Dir}, Workspace: workspace.Name, client: c, leave: func() {}}
	own, err := jobManifest(manifest, workspace)
	if err != nil {
		return nil, err
	}
	c.reapInPassing(ctx)
	release, err := c.admit(ctx, job.Project.Name, workspace.Memory, options)
	if err != nil {
		return nil, err
	}
	defer release()
	// A retry may find what an earlier try of the same job has left.
	up := UpOptions{Replace: []string{workspace.Name}, Review: func(*Plan) error { return nil }, templateScope: cmp.Or(options.Origin, job.Project.Name)}
	up.Timeout, up.StopTimeout, up.requireWarm = options.Timeout, -1, options.requireWarm
	if err = c.Up(ctx, job.Project, own, up); err == nil {
		err = job.hold(ctx)
	}
	if err != nil {
		if removeErr := job.Remove(ctx); removeErr != nil {
			c.warn("", fmt.Sprintf("project %s stays until its lease ends: %v", job.Project.Name, removeErr))
		}
		return nil, err
	}
	return job, nil
}

// jobManifest drops all that two machines could not have at once.
func jobManifest(manifest *spec.Manifest, workspace spec.Workspace) (*spec.Manifest, error) {
	network := manifest.Network
	fixed := func(nic spec.NIC) bool {
		return nic.MAC != "" || nic.IP.IsValid() && (nic.Network != "" || nic.Bridge != "" || network.Mode == "")
	}
	switch {
	case workspace.Image == nil || workspace.Agent.Disabled:
		return nil, fmt.Errorf("workspace %s cannot run jobs: that takes an `image` and the agent", workspace.Name)
	case len(workspace.PCI)+len(workspace.USB) > 0 || slices.ContainsFunc(workspace.NICs, fixed):
		return nil, fmt.Errorf("workspace %s cannot run jobs: they would collide on its host devices or fixed addresses", workspace.Name)
	}
	if network.Mode != "" {
		network.CIDR, network.Reserved = netip.Prefix{}, nil
	} else {
		network.Register, network.DNS, network.Reserved = false, spec.DNS{}, nil
	}
	workspace.Hosts, workspace.DependsOn, workspace.Autostart = []spec.Host{{Name: workspace.Name}}, nil, false
	if workspace.Graphics != nil {
		workspace.Graphics = new(*workspace.Graphics)
		workspace.Graphics.Port = 0
	}
	workspace.TTL = cmp.Or(workspace.TTL, DefaultJobTTL)
	workspace.NICs, workspace.Disks = slices.Clone(workspace.NICs), slices.Clone(workspace.Disks)
	for i := range workspace.NICs {
		workspace.NICs[i].IP, workspace.NICs[i].Gateway = netip.Addr{}, netip.Addr{}
	}
	for i := range workspace.Disks {
		workspace.Disks[i].Keep = false
	}
	return &spec.Manifest{Dir: manifest.Dir, Pool: manifest.Pool, Network: network, Workspaces: []spec.Workspace{workspace}}, nil
}

// ResumeJob takes up a job that another process has started and left.
func (c *Client) ResumeJob(ctx context.Context, project string) (*Job, error) {
	job := &Job{Project: Project{Name: project}, client: c}
	return job, job.hold(ctx)
}

func (j *Job) hold(ctx context.Context) error {
	machines, err := j.client.allMachines(ctx, j.Project)
	if err != nil {
		return err
	}
	if len(machines) != 1 || machines[0].TTLSeconds == 0 {
		return fmt.Errorf("the job's machine (project %s) is not on the host: it was never made, or its lease has ended", j.Project.Name)
	}
	j.Workspace = machines[0].Name
	j.leave = sync.OnceFunc(j.client.keepLeased(ctx, []layout.Record{machines[0].Record}))
	return nil
}

// Leave stops renewing the lease, and leaves the machine for as long as that lasts.
func (j *Job) Leave() { j.leave() }

// Remove takes the machine away. It does so even if ctx has ended.
func (j *Job) Remove(ctx context.Context) error {
	j.leave()
	return j.client.RemoveJob(ctx, j.Project.Name)
}

// RemoveJob takes away whatever there is of a job, even if ctx has ended.
func (c *Client) RemoveJob(ctx context.Context, project string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Minute)
	defer cancel()
	return c.Down(ctx, Project{Name: project}, DownOptions{StopTimeout: -1, Review: func(*Plan) error { return nil }})
}

// Warm makes the template for a workspace of the manifest, unless the host has
// it, and tries it with a job that runs nothing. It fails where Up would boot cold.
func (c *Client) Warm(ctx context.Context, manifest *spec.Manifest, workspace spec.Workspace, options JobOptions) error {
	workspace.Warm = cmp.Or(workspace.Warm, spec.WarmProject)
	workspace.Agent.Env, workspace.Agent.StartupScript, workspace.Agent.Ready = nil, "", nil
	options.requireWarm = true
	job, err := c.StartJob(ctx, manifest, workspace, options)
	if err != nil {
		return err
	}
	return job.Remove(ctx)
}
