package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/virtspace/virtspace/test/harness"
)

// guest returns the path of an image from test/guests, such as tiny.
func guest(name string) (string, error) {
	command := exec.Command(filepath.Join(harness.Root(), "test", "guests", "build"), name)
	command.Stderr = os.Stderr
	path, err := command.Output()
	return strings.TrimSpace(string(path)), err
}

// project is a folder with a manifest.
type project struct{ name, dir, home string }

// project adds `name:` to the manifest.
func (b *bench) project(name, manifest string) (project, error) {
	p := project{name, filepath.Join(b.dir, name), b.dir}
	if err := os.MkdirAll(p.dir, 0o755); err != nil {
		return p, err
	}
	return p, os.WriteFile(filepath.Join(p.dir, "virtspace.yaml"), []byte("name: "+name+"\n"+manifest), 0o644)
}

// sample is one run of a command, from its start to its exit.
type sample struct {
	took      time.Duration
	peakBytes int64
}

func (p project) command(args ...string) *exec.Cmd {
	command := exec.Command(harness.Binary(), args...)
	command.Dir, command.Env = p.dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + p.home}
	return command
}

// run runs a virtspace command that must succeed.
func (p project) run(args ...string) (sample, error) {
	command := p.command(args...)
	measured, err := harness.MeasurePeak(command)
	if err != nil {
		return sample{}, err
	}
	began := time.Now()
	output, err := command.CombinedOutput()
	took := time.Since(began)
	peak, peakErr := measured()
	if err != nil {
		return sample{}, fmt.Errorf("%s: %w\n%s", command, err, output)
	}
	return sample{took, peak}, peakErr
}
