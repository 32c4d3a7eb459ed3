package page

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image/png"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/ready"
	"github.com/virtspace/virtspace/internal/serve/watch"
	"github.com/virtspace/virtspace/internal/state"
)

const markup = `"><script>alert(1)</script>`

func farm() *watch.View {
	view := &watch.View{Loaded: true}
	for i := range 200 {
		m := watch.Machine{Status: ready.Status{Stage: ready.StageReady, Ready: true, IP: fmt.Sprint("10.0.0.", i)}, Machine: &state.Machine{
			Record: layout.Record{Project: "farm", Name: fmt.Sprint("worker-", i), Build: layout.Built{Agent: true}},
			Domain: &libvirt.Domain{State: libvirt.Running, Config: &libvirtxml.Domain{Metadata: &libvirtxml.DomainMetadata{}}},
		}}
		if i == 42 {
			m.Name, m.Status = m.Name+markup, ready.Status{Stage: "failed", Detail: markup}
		}
		view.Machines = append(view.Machines, m)
	}
	return view
}

func TestTheOverviewFiltersAndKeepsTextText(t *testing.T) {
	asItIs := func(watch.Machine) func(string) string { return strings.Clone }
	for _, c := range []struct {
		view   *watch.View
		filter string
		rows   int
		shows  string
	}{
		{farm(), "", 200, "199 ready"},
		{farm(), "FARM  failed", 1, "&lt;script&gt;"},
		{farm(), "10.0.0.19", 11, "11 of 200 shown"},
		{farm(), "no " + markup, 0, "Nothing matches"},
		{&watch.View{Loaded: true}, "", 0, "no workspaces yet"},
		{&watch.View{}, "", 0, "Reading the host"},
	} {
		answer := httptest.NewRecorder()
		render(answer, 200, "overview", newOverview(c.view, c.filter, viewer{}, asItIs))
		if text := answer.Body.String(); strings.Count(text, `<tr id=`) != c.rows || !strings.Contains(text, c.shows) || strings.Contains(text, "<script>") {
			t.Errorf("with the filter %q, want %d rows and %q:\n%.3000s", c.filter, c.rows, c.shows, text)
		}
	}
}

func TestAPortIsALinkWhereTheBrowserReachesIt(t *testing.T) {
	for _, c := range []struct {
		listen, protocol string
		guest            uint16
		near, open       bool
		want             string
	}{
		{"127.0.0.1:8080", "tcp", 80, true, true, "http://127.0.0.1:8080/"},
		{"0.0.0.0:8443", "tcp", 443, false, true, "https://lab:8443/"},
		{"127.0.0.1:8080", "tcp", 80, false, true, ""},
		{"127.0.0.1:8080", "tcp", 80, true, false, ""},
		{"127.0.0.1:5353", "udp", 53, true, true, ""},
	} {
		port := layout.Port{Endpoint: layout.Endpoint{Protocol: c.protocol, Listen: netip.MustParseAddrPort(c.listen)}, Guest: c.guest}
		if got := (viewer{host: "lab", near: c.near}).portLink(ready.Port{Port: port, Open: c.open}).URL; got != c.want {
			t.Errorf("%v: got %q", c, got)
		}
	}
}

func TestEnvIsHidden(t *testing.T) {
	const long = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjM0NTY3ODkwIn0"
	earlier := (*mask)(nil).with(map[string]string{"OLD": "former"})
	m := earlier.with(map[string]string{"A": "hunter2", "B": "hunter2-more", "KEY": "first line\r\nsecond line\n", "PORT": "5432", "JWT": long})
	for text, want := range map[string]string{
		"former hunter2-more hunter2 second line 5432": "••• ••• ••• ••• 5432",
		"+ curl -H " + long[:30] + "…":                 "+ curl -H •••…",
		long[20:] + " ends here":                       "••• ends here",
		"hunter, a first try":                          "hunter, a first try",
	} {
		if got := m.hide(text); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestOnlyTheShownPlanCanBeConfirmed(t *testing.T) {
	all := newTasks(func(p *plan.Plan) string { return p.Steps[0].Destroys[0] })
	for _, yes := range []bool{false, true} {
		outcome := make(chan error)
		<-all.begin(t.Context(), "m", "restore", func(_ context.Context, review plan.Review) error {
			err := review(&plan.Plan{Steps: []plan.Step{{Destroys: []string{"a disk"}}}})
			outcome <- err
			return err
		})
		<-all.begin(t.Context(), "m", "stop", func(context.Context, plan.Review) error { panic("a second task has begun") })
		all.answer("m", "", true)
		all.answer("m", "an earlier one", true)
		if asked := all.of("m"); asked.Plan != "a disk" {
			t.Fatalf("the task is %v", asked)
		}
		all.answer("m", all.of("m").Question, yes)
		if err := <-outcome; errors.Is(err, errDeclined) == yes {
			t.Errorf("the answer %t gave %v", yes, err)
		}
		for !all.of("m").Finished {
			time.Sleep(time.Millisecond)
		}
	}
}

func TestAnOldHostsPictureBecomesAPNG(t *testing.T) {
	converted, err := pngOfPPM([]byte("P6\n2 1\n255\n\n \x00\x01\x02\x03"))
	if err != nil {
		t.Fatal(err)
	}
	picture, err := png.Decode(bytes.NewReader(converted))
	if err != nil || fmt.Sprint(picture.At(0, 0), picture.At(1, 0)) != "{10 32 0 255} {1 2 3 255}" {
		t.Errorf("got %v, %v", picture, err)
	}
}

func FuzzPNGOfPPM(f *testing.F) {
	f.Add([]byte("P6\n1 1\n255\nabc"))
	f.Add([]byte("P6\n99999999999 -1\n255\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if converted, err := pngOfPPM(data); err == nil {
			if _, err := png.Decode(bytes.NewReader(converted)); err != nil {
				t.Error(err)
			}
		}
	})
}
