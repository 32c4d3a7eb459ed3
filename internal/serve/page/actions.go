package page

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/virtspace/virtspace/internal/boot"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/serve/watch"
	"github.com/virtspace/virtspace/internal/snapshots"
	"github.com/virtspace/virtspace/internal/state"
)

// act begins what a form asks for, or answers its question. The work lasts as long as lifetime.
func (s *Site) act(lifetime context.Context, w http.ResponseWriter, r *http.Request, m watch.Machine) {
	verb := r.PostFormValue("verb")
	work := s.workFor(verb, m, strings.TrimSpace(r.PostFormValue("snapshot")))
	switch {
	case r.PostFormValue("id") != m.UUID():
		render(w, http.StatusConflict, "notice", notice{s.frame(s.watcher.View(), "Changed"), "Nothing was done", "The workspace has been rebuilt since that page was shown."})
		return
	case verb == "yes" || verb == "no":
		s.tasks.answer(m.UUID(), r.PostFormValue("question"), verb == "yes")
	case work == nil || managerOf(m) != "":
		render(w, http.StatusBadRequest, "notice", notice{s.frame(s.watcher.View(), "Refused"), "Nothing was done", cmp.Or(managerOf(m), "The page has no such action.")})
		return
	default:
		select {
		case <-s.tasks.begin(lifetime, m.UUID(), verb, work):
		case <-time.After(time.Second):
		}
	}
	http.Redirect(w, r, s.gate.root+r.URL.EscapedPath(), http.StatusSeeOther)
}

// workFor is nil for an unknown verb.
func (s *Site) workFor(verb string, m watch.Machine, snapshot string) func(context.Context, plan.Review) error {
	project, names, options := state.Project{Name: m.Project, AnyOrigin: true}, []string{m.Name}, boot.Options{}
	return map[string]func(context.Context, plan.Review) error{
		"start": func(ctx context.Context, _ plan.Review) error {
			return boot.Start(ctx, s.conn, project, names, options)
		},
		"stop": func(ctx context.Context, _ plan.Review) error {
			return boot.Stop(ctx, s.conn.Host, project, names, options)
		},
		"restart": func(ctx context.Context, _ plan.Review) error {
			return boot.Restart(ctx, s.conn, project, names, options)
		},
		"snapshot": func(ctx context.Context, _ plan.Review) error {
			return snapshots.Create(ctx, s.conn.Host, project, m.Name, cmp.Or(snapshot, snapshots.NameFor(time.Now())))
		},
		"restore": func(ctx context.Context, review plan.Review) error {
			return snapshots.Restore(ctx, s.conn, project, m.Name, snapshot, review, options)
		},
	}[verb]
}
