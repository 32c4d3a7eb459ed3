package harness

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
)

// MeasurePeak has a prepared command run under GNU time. Once it has ended, peak gives the most bytes that it had resident.
//
// Its own ProcessState would not do: Linux counts the peak of the process that started it, too.
func MeasurePeak(command *exec.Cmd) (peak func() (int64, error), err error) {
	report, err := os.CreateTemp("", "peak")
	if err != nil {
		return nil, err
	}
	command.Args = append([]string{"time", "--quiet", "--format=%M", "--output=" + report.Name(), command.Path}, command.Args[1:]...)
	command.Path = "/usr/bin/time"
	return func() (int64, error) {
		defer os.Remove(report.Name())
		text, err := os.ReadFile(report.Name())
		if err != nil {
			return 0, err
		}
		kib, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
		return kib << 10, err
	}, report.Close()
}

// Within runs a virtspace command to its end, and fails the test if that had more than limit bytes resident.
func (p *Project) Within(limit int64, args ...string) Result {
	p.t.Helper()
	command := p.Command(args...)
	measured, err := MeasurePeak(command)
	Must(p.t, err)
	result := Finish(p.t, command)
	peak, err := measured()
	Must(p.t, err)
	if p.t.Logf("%s had %d MB resident", args[0], peak/1e6); peak > limit {
		p.t.Errorf("that is over %d MB", limit/1e6)
	}
	return result
}
