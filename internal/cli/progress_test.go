package cli

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/mattn/go-runewidth"

	"github.com/virtspace/virtspace/workspace"
)

func TestAPipeGetsPlainLines(t *testing.T) {
	t.Setenv("CLICOLOR_FORCE", "")
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		p := newProgress(&out)
		for done := range int64(7) {
			p.report(workspace.Event{Kind: workspace.EventTransfer, Subject: "image a", Text: "uploading", Done: done << 28, Total: 2 << 30})
			time.Sleep(time.Second)
		}
		for _, event := range []workspace.Event{
			{Kind: workspace.EventStage, Subject: "db", Text: "probes"},
			{Kind: workspace.EventStage, Subject: "db", Text: "probes", Detail: "tcp 22: refused"},
			{Kind: workspace.EventStage, Subject: "db", Text: "probes", Detail: "tcp 80: refused"},
			{Kind: workspace.EventWarning, Subject: "db", Text: "careful"},
			{Kind: workspace.EventDone, Subject: "db", Text: "ready", Detail: "10.0.0.2"},
			{Kind: workspace.EventFailed, Subject: "web", Err: errors.New("no disk")},
			{Kind: workspace.EventSkipped, Subject: "proxy", Text: "web failed"},
		} {
			p.report(event)
			time.Sleep(time.Second)
		}
		want := `image a: uploading (0KiB of 2GiB)
image a: uploading (1.2GiB of 2GiB)
db: probes
db: probes (tcp 22: refused)
warning: db: careful
db: ready after 4.0s (10.0.0.2)
web: failed: no disk
proxy: skipped: web failed
`
		if diff := cmp.Diff(want, out.String()); diff != "" {
			t.Error(diff)
		}
	})
}

func TestALiveLineFitsAnyWidth(t *testing.T) {
	for _, event := range []workspace.Event{
		{Kind: workspace.EventTransfer, Subject: "image 日本語.qcow2", Text: "uploading", Done: 3 << 30, Total: 2 << 30},
		{Kind: workspace.EventStage, Subject: "db", Text: "probes", Detail: strings.Repeat("日\t", 99)},
	} {
		for width := 2; width < 130; width++ {
			if text := (&line{began: time.Now(), latest: event}).text(width); runewidth.StringWidth(text) >= width || strings.Contains(text, "\t") {
				t.Fatalf("in %d columns: %q", width, text)
			}
		}
	}
}
