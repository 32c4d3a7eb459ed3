package workspace

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/plaintext"
)

const (
	evidenceLines = 15
	// consoleWindow is enough to see cloud-init's first words behind a normal boot.
	consoleWindow = 256 << 10
)

func lastLines(text string) []string { return plaintext.Tail(text, evidenceLines) }

func (m *machine) failureOf(failure *protocol.Failure) *Failure {
	hint := fmt.Sprintf("the VM is left running: see `virtspace logs %s`, or `virtspace ssh %[1]s`", m.Name)
	if failure.FirstBoot {
		hint += fmt.Sprintf("\na failed first boot stays failed: rebuild with `virtspace up --replace %s`, or go on with `virtspace up --accept %[1]s`", m.Name)
	}
	return &Failure{Stage: string(failure.Stage), Message: failure.Message, Output: lastLines(strings.Join(failure.Output, "\n")), Hint: hint}
}

// bootStart matches the first words of firmware, boot loader and kernel.
var bootStart = regexp.MustCompile(`SeaBIOS \(version|BdsDxe: loading|Linux version \d`)

// fatalSigns are what a boot never recovers from.
var fatalSigns = []struct {
	sign  *regexp.Regexp
	cause string
}{
	{regexp.MustCompile(`Kernel panic - not syncing`), "a kernel panic; the image may lack virtio drivers, or the guest memory"},
	{regexp.MustCompile(`No bootable device|No bootable option or device|UEFI Interactive Shell`),
		"no bootable disk; the image may be for another `firmware` or `arch`, or not a whole disk"},
	{regexp.MustCompile(`virtspace-agent: (no disk has|cannot mount|cannot install|there is no agent|the tools disk has no)`),
		"the agent script could not install the agent, for the reason on the console"},
}

// fatalCause looks only at the latest boot: the log also holds those before a reboot.
func fatalCause(console string) string {
	if starts := bootStart.FindAllStringIndex(console, -1); len(starts) > 0 {
		console = console[starts[len(starts)-1][0]:]
	}
	for _, fatal := range fatalSigns {
		if fatal.sign.MatchString(console) {
			return fatal.cause
		}
	}
	return ""
}

// bootFailure is nil unless the console shows a boot that cannot succeed.
func bootFailure(console string) *Failure {
	cause := fatalCause(console)
	if cause == "" {
		return nil
	}
	return &Failure{Stage: StageBooting, Message: "the guest cannot boot", Output: lastLines(console), Hint: "likely cause: " + cause}
}

// likelyCause explains an agent that never answered.
func likelyCause(kind layout.Kind, console string) string {
	lower := strings.ToLower(console)
	switch {
	case strings.TrimSpace(console) == "":
		return "the guest printed nothing, so it may not have run at all; under nested virtualization, try `accel: tcg`"
	case strings.Contains(console, "(initramfs)") || strings.Contains(lower, "emergency mode") || strings.Contains(lower, "emergency shell"):
		return "the guest fell into its emergency shell; see `virtspace console`"
	case kind == layout.KindDiscovery:
		return "the live system is slow or did not apply its Ignition config, or the node is installed and does not pass installed_probe"
	case kind == layout.KindIgnition:
		return "the image has no Ignition for QEMU, or Ignition failed"
	case !strings.Contains(lower, "cloud-init") && strings.Contains(lower, "login:"):
		return "no cloud-init in the image, since it reached its login prompt without a word of it; use a cloud image, or `agent: {enabled: false}`"
	case !strings.Contains(lower, "cloud-init"):
		return "a slow or stuck boot (raise agent.timeout), or no cloud-init in the image, since the console has not mentioned it"
	}
	return "cloud-init has not run the agent script: the image may turn off NoCloud or vendor-data, or the boot is slow (raise agent.timeout)"
}

// consoleTail is the end of the console log, as plain text.
func (c *Client) consoleTail(ctx context.Context, m *machine) (string, error) {
	log, size, err := c.consoleLog(ctx, m)
	if err != nil || size == 0 {
		return "", err
	}
	data, err := c.host.Download(ctx, log, max(0, size-consoleWindow), consoleWindow)
	return plaintext.Text(string(data)), err
}

func (w *waiter) timedOut(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	console, _ := w.console(ctx) // the failure is worth telling without it
	failure := &Failure{Stage: StageBooting, Message: fmt.Sprintf("timed out after %s, not %s", w.timeout, w.goal), Output: lastLines(console)}
	if len(failure.Output) > 0 {
		failure.Output = append([]string{"(the end of the console)"}, failure.Output...)
	}
	switch {
	case w.status == nil:
		failure.Hint = "likely cause: " + cmp.Or(fatalCause(console), likelyCause(w.m.Build.Kind, console))
	case w.silent:
		failure.Hint = "likely cause: the guest hung or rebooted after stage " + w.m.stageOf(w.status) + ", since its agent stopped answering"
	case w.goal == StageInstalled && w.status.Stage == protocol.StageReady:
		failure.Stage, failure.Hint = StageDiscovered, "likely cause: the install has not been started, or has not finished; wait with a longer --timeout"
	default:
		failure.Stage = w.m.stageOf(w.status)
		failure.Hint = fmt.Sprintf("likely cause: this stage hangs or is slow; see `virtspace logs %s`, or raise agent.timeout", w.m.Name)
		if w.status.Detail != "" {
			failure.Message += ": " + w.status.Detail
		}
	}
	return failure
}

// halted explains a domain that stopped running while it was waited for.
func (w *waiter) halted(ctx context.Context) error {
	console, _ := w.console(ctx) // as in timedOut
	failure := &Failure{Stage: cmp.Or(w.shown.Text, StageBooting), Message: "the domain is " + string(w.m.domain.State), Output: lastLines(console)}
	switch w.m.domain.State {
	case libvirt.DiskError:
		failure.Message = "the domain is paused, since it could not write to its disk"
		failure.Hint = fmt.Sprintf("likely cause: the pool's disk is full; free some space, and `virtspace start %s` carries on", w.m.Name)
	case libvirt.Stopped:
		failure.Hint = "likely cause: the guest powered itself off, somebody stopped it, or the host ran out of memory"
	default:
		failure.Hint = fmt.Sprintf("`virtspace start %s` makes it run again", w.m.Name)
	}
	return failure
}
