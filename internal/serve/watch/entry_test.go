package watch

import (
	"testing"
	"time"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/ready"
	"github.com/virtspace/virtspace/internal/state"
)

// reading is a machine in its run with that id, or a stopped one for 0.
func reading(run int, sign string) *state.Machine {
	definition := libvirtxml.Domain{
		VCPU: &libvirtxml.DomainVCPU{Value: 1}, Memory: &libvirtxml.DomainMemory{Value: 1}, Devices: &libvirtxml.DomainDeviceList{},
		OS: &libvirtxml.DomainOS{Type: &libvirtxml.DomainOSType{}}, Metadata: &libvirtxml.DomainMetadata{},
	}
	domain := &libvirt.Domain{Config: &definition, State: libvirt.Stopped}
	if run != 0 {
		live := definition
		live.ID, live.Metadata = &run, &libvirtxml.DomainMetadata{XML: sign}
		domain.Live, domain.State = &live, libvirt.Running
	}
	return &state.Machine{Record: layout.Record{Build: layout.Built{Agent: true}}, Domain: domain}
}

func TestWhenAMachineServes(t *testing.T) {
	const leaving = `<sign xmlns="` + string(layout.SignLeaving) + `"/>`
	e, now := new(entry), time.Unix(1000, 0)
	var took time.Duration
	reads := func(run int, sign string) func() { return func() { e.update(reading(run, sign), true, now) } }
	says := func(stage string) func() {
		return func() { took += e.answered(ready.Status{Stage: stage, Ready: stage == ready.StageReady}, now) }
	}
	for _, step := range []struct {
		what            string
		do              func()
		serves, leaving bool
	}{
		{"it is stopped", reads(0, ""), false, false},
		{"it starts", reads(1, ""), false, false},
		{"it boots", says(ready.StageBooting), false, false},
		{"it is ready", says(ready.StageReady), true, false},
		{"its metadata changes", reads(1, ""), true, false},
		{"its agent is slow", says(ready.StageBooting), true, false},
		{"a probe fails", says("unhealthy"), false, false},
		{"it is well again", says(ready.StageReady), true, false},
		{"a stop begins", reads(1, leaving), true, true},
		{"the guest has yet to notice", says(ready.StageReady), true, true},
		{"that command was killed", says(ready.StageReady), true, false},
		{"the old sign is read again", reads(1, leaving), true, false},
		{"it reboots", func() { e.beginBoot(now) }, false, false},
		{"the new boot is silent", says(ready.StageBooting), false, false},
		{"it is ready again", says(ready.StageReady), true, false},
		{"it was restarted unseen", reads(2, ""), false, false},
	} {
		now = now.Add(20 * time.Second)
		if step.do(); e.Serves != step.serves || e.Leaving != step.leaving {
			t.Errorf("when %s, it serves: %t, and is leaving: %t", step.what, e.Serves, e.Leaving)
		}
	}
	if took != 80*time.Second {
		t.Errorf("its two boots of 40 s took %s", took)
	}
}
