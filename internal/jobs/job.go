// Package jobs runs throwaway machines, and queues them for memory.
package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	cryptossh "golang.org/x/crypto/ssh"

	"github.com/virtspace/virtspace/internal/boot"
	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/converge"
	"github.com/virtspace/virtspace/internal/deadline"
	"github.com/virtspace/virtspace/internal/fault"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/lease"
	"github.com/virtspace/virtspace/internal/login"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

// DefaultJobTTL is how long a job's machine outlives the process that ran it.
const DefaultJobTTL = 10 * time.Minute

// Options are those of Start.
type Options struct {
	// Project names the job, and its own project unless it is taken from standby. By default it is a new, random one.
	Project string
	// Origin is the project that the workspace comes from, whose warm templates and standby VMs the job may use.
	Origin string
	// MemoryReserve is left to the host; zero is DefaultMemoryReserve.
	MemoryReserve spec.Size
	// MemoryLimit, unless zero, caps the memory of all the host's guests together.
	MemoryLimit spec.Size
	// Timeout replaces the workspace's agent.timeout.
	Timeout time.Duration
	// Unfiltered lets the job reach the host and the LAN, unless the manifest says otherwise. Allow adds to the manifest's exceptions.
	Unfiltered bool
	Allow      []spec.Allowance
	// Labels are kept with the machine, where anybody who can list the host's domains can read them.
	Labels map[string]string
	// Lasting gives the machine no lease but the workspace's own `ttl`, for a caller that keeps track of its jobs.
	Lasting bool
}

func (o Options) wish(project state.Project, own *spec.Manifest) plan.Wish {
	info := layout.JobInfo{For: o.Origin, Manifest: own.File, Labels: layout.LabelsOf(o.Labels)}
	if o.Project != project.Name {
		info.Name = o.Project
	}
	return plan.Wish{Caller: state.CallerOf(project), Manifest: own, Job: &plan.JobWish{JobInfo: info}}
}

// Job is a throwaway machine in a project of its own. Its lease is renewed until Remove or Leave.
type Job struct {
	// Project is where the machine is. One from standby keeps the name that it had.
	Project state.Project
	// Workspace is the machine's name.
	Workspace string

	conn   *connection.Conn
	record layout.Record
	leave  func()
	// opened is a login that nobody has used yet.
	opened *cryptossh.Client
}

const runPrefix = "run-"

// Start takes a standby VM, or else makes one machine like a workspace of the manifest once the host has memory
// for it. It returns when that is ready. It reaps expired jobs in passing. If it fails, it leaves nothing.
func Start(ctx context.Context, c *connection.Conn, manifest *spec.Manifest, workspace spec.Workspace, options Options) (*Job, error) {
	own, err := jobManifest(manifest, workspace, options)
	if err != nil {
		return nil, err
	}
	if workspace.Standby > 0 {
		if options.Project != "" { // a retry may find what an earlier try of the same job has left
			if err := Remove(ctx, c, options.Project); err != nil {
				return nil, err
			}
		}
		if job, err := takeStandby(ctx, c, own, options); job != nil || err != nil {
			return job, err
		}
		progress.Note(ctx, "no standby VM is ready for this job, so a new one is made")
	}
	reapJobs(ctx, c)
	return start(ctx, c, cmp.Or(options.Project, runPrefix+state.NewID()), own, options, forWork)
}

// throwaway consents to any plan, since only a job's project gets that far.
func throwaway(*plan.Plan) error { return nil }

// purpose is what a job's machine is made for.
type purpose int

const (
	forWork purpose = iota
	forStandby
	forTemplate
)

func start(ctx context.Context, c *connection.Conn, project string, own *spec.Manifest, options Options, purpose purpose) (*Job, error) {
	workspace := own.Workspaces[0]
	job := &Job{Project: state.Project{Name: project, Folder: own.Dir, AnyOrigin: true}, Workspace: workspace.Name, conn: c, leave: func() {}}
	release, err := (&admission{Conn: c, Options: options, project: project, memory: workspace.Memory, spareOnly: purpose == forStandby}).wait(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	wish := options.wish(job.Project, own)
	// A retry may find what an earlier try of the same job has left.
	wish.Replace, wish.Job.RequireWarm = []string{workspace.Name}, purpose == forTemplate
	err = job.bringUp(ctx, wish, options.Timeout)
	if errors.Is(err, plan.ErrNotAJob) {
		return nil, err
	}
	if err != nil {
		return nil, job.abandon(ctx, err)
	}
	return job, nil
}

func (j *Job) bringUp(ctx context.Context, wish plan.Wish, timeout time.Duration) error {
	if err := converge.Up(ctx, j.conn, wish, throwaway, boot.Options{Timeout: timeout, StopTimeout: -1}); err != nil {
		return err
	}
	return j.hold(ctx)
}

// abandon removes a job that cannot be used, and returns its cause.
func (j *Job) abandon(ctx context.Context, cause error) error {
	if err := j.Remove(ctx); err != nil {
		progress.Warn(ctx, "", fmt.Sprintf("project %s stays until its lease ends: %v", j.Project.Name, err))
	}
	return cause
}

// Resume takes up a job that another process has started and left.
func Resume(ctx context.Context, c *connection.Conn, name string) (*Job, error) {
	job := &Job{Project: state.Project{Name: name}, conn: c}
	err := job.hold(ctx)
	if !errors.Is(err, fault.ErrNotFound) {
		return job, err
	}
	taken, findErr := takenAs(ctx, c.Host, name)
	if len(taken) == 0 {
		return job, cmp.Or(findErr, err)
	}
	job.Project.Name = taken[0].Project
	job.keep(ctx, taken[0].Record)
	return job, nil
}

func (j *Job) hold(ctx context.Context) error {
	machines, err := state.AllMachines(ctx, j.conn.Host, j.Project)
	if err != nil {
		return err
	}
	if len(machines) != 1 || machines[0].TTLSeconds == 0 && !machines[0].Job || machines[0].Untaken() {
		return fault.NotFound(fmt.Errorf("the job's machine (project %s) is not on the host: it was never made, or its lease has ended", j.Project.Name))
	}
	j.keep(ctx, machines[0].Record)
	return nil
}

func (j *Job) keep(ctx context.Context, record layout.Record) {
	j.Workspace, j.record = record.Name, record
	j.leave = sync.OnceFunc(lease.Keep(ctx, j.conn.Host, []layout.Record{record}))
}

// Login opens an SSH connection to the job's machine.
func (j *Job) Login(ctx context.Context) (*cryptossh.Client, error) {
	if opened := j.opened; opened != nil {
		j.opened = nil
		return opened, nil
	}
	return login.Open(ctx, j.conn, j.Project, j.Workspace, false)
}

// Leave stops renewing the lease, and leaves the machine for as long as that lasts.
func (j *Job) Leave() {
	if j.leave(); j.opened != nil {
		j.opened.Close()
		j.opened = nil
	}
}

// Retire pauses the machine and cuts its lease short, for a caller that has another process remove
// it. That takes a small part of the time of Remove. It does so even if ctx has ended.
func (j *Job) Retire(ctx context.Context) error {
	const timeToRemove = 30 * time.Second
	j.Leave()
	ctx, cancel := deadline.ForCleanup(ctx)
	defer cancel()
	record := j.record
	if record.TTLSeconds == 0 {
		return errors.New("a job without a lease cannot be retired, since nothing would end it: call Remove")
	}
	record.TTLSeconds = min(record.TTLSeconds, int64(timeToRemove.Seconds()))
	return cmp.Or(j.conn.Host.Power.Pause(ctx, record.UUID()), lease.Renew(ctx, j.conn.Host, record))
}

// Remove takes the machine away. It does so even if ctx has ended.
func (j *Job) Remove(ctx context.Context) error {
	j.Leave()
	return removeProject(ctx, j.conn, j.Project.Name)
}

// removalTimeout bounds what goes on after an interrupt.
const removalTimeout = 2 * time.Minute

// Remove takes away whatever there is of a job, even if ctx has ended. It refuses any other project.
func Remove(ctx context.Context, c *connection.Conn, name string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removalTimeout)
	defer cancel()
	taken, err := takenAs(ctx, c.Host, name)
	for _, m := range taken {
		err = errors.Join(err, removeProject(ctx, c, m.Project))
	}
	return errors.Join(err, removeProject(ctx, c, name))
}

func removeProject(ctx context.Context, c *connection.Conn, project string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removalTimeout)
	defer cancel()
	return converge.Down(ctx, c, plan.Down{Caller: state.CallerOf(state.Project{Name: project}), Job: true}, throwaway, boot.Options{StopTimeout: -1})
}

// Warm makes the template for a workspace of the manifest, unless the host has
// it, and tries it with a job that runs nothing. It fails where Up would boot cold.
func Warm(ctx context.Context, c *connection.Conn, manifest *spec.Manifest, workspace spec.Workspace, options Options) error {
	workspace.Warm = cmp.Or(workspace.Warm, spec.WarmProject)
	own, err := jobManifest(manifest, withoutWork(workspace), options)
	if err != nil {
		return err
	}
	reapJobs(ctx, c)
	job, err := start(ctx, c, cmp.Or(options.Project, runPrefix+state.NewID()), own, options, forTemplate)
	if err != nil {
		return err
	}
	return job.Remove(ctx)
}
