package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/virtspace/virtspace/internal/fault"
	"github.com/virtspace/virtspace/internal/state"
)

// ErrNotAJob refuses to treat a project as a job's, which would delete it unasked.
var ErrNotAJob = fault.Refused(errors.New("is not a job's, and is left as it is: give the job another name"))

// UnfilteredJobs ends the fix for a host that cannot keep jobs off its LAN.
const UnfilteredJobs = "let jobs reach both with `network: {egress: all}` in the manifest, or the setting `runner: {egress: all}`"

// requireJob refuses a project that has anything but a job's machine.
func requireJob(s *state.Survey, project string) error {
	if slices.ContainsFunc(s.Machines, func(m *state.Machine) bool { return m.Project == project && !m.Job }) ||
		slices.ContainsFunc(s.Owned[project], func(v state.Volume) bool { return v.IsDisk() && !s.Defines(v) }) {
		return fmt.Errorf("project %s %w", project, ErrNotAJob)
	}
	return nil
}

func guarded(caller state.Caller) bool { return caller.Folder != "" && !caller.AnyOrigin }

func errOtherOrigin(caller state.Caller, what, origin string) error {
	return fault.Refused(fmt.Errorf("nothing was changed: %s was made from %s, and not from this folder\n"+
		"fix: if you mean it, pass --project %s; if the folder has moved, run `virtspace up --take-over`; if it is somebody else's, give this project another `name:`", what, origin, caller.Name))
}

// MayDestroy refuses to destroy or replace what another origin has made. An export may record none: its state says whose it is.
func MayDestroy(caller state.Caller, machines ...*state.Machine) error {
	for _, m := range machines {
		if guarded(caller) && m.OriginKey() != "" && m.OriginKey() != caller.Origin.Key() {
			return errOtherOrigin(caller, "workspace "+m.Name, caller.Describe(m.Origin))
		}
	}
	return nil
}

// isOthers reports a volume that a machine of another origin has left, and that the caller has not said it means.
func isOthers(caller state.Caller, volume state.Volume) bool {
	return guarded(caller) && volume.Origin != "" && volume.Origin != caller.Origin.Key()
}

// mayTake refuses to attach or delete a volume that isOthers. Its farewell must have been asked for.
func mayTake(caller state.Caller, volume state.Volume, answers state.Answers) error {
	if !isOthers(caller, volume) {
		return nil
	}
	origin, farewell := "another folder or computer", answers.Farewells[volume.Set()]
	if farewell.Version > 0 {
		origin = caller.Describe(farewell.Origin)
	}
	return cmp.Or(farewell.Err, errOtherOrigin(caller, volume.Title(), origin))
}

func othersDisks(caller state.Caller, s *state.Survey) []state.Volume {
	return slices.DeleteFunc(slices.Clone(s.Owned[caller.Name]), func(v state.Volume) bool { return !v.IsDisk() || !isOthers(caller, v) })
}
