package page

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/virtspace/virtspace/internal/channel"
	"github.com/virtspace/virtspace/internal/serve/watch"
	"github.com/virtspace/virtspace/internal/state"
)

// streamLog sends the agent's log as server-sent events. A browser that connects again gets all of it anew.
func (s *Site) streamLog(w http.ResponseWriter, r *http.Request, m watch.Machine) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	w.Header().Set("Content-Type", "text/event-stream")
	stream := http.NewResponseController(w)
	send := func(kind, text string) {
		data, _ := json.Marshal(text) // any text can be
		_ = stream.SetWriteDeadline(time.Now().Add(30 * time.Second))
		if fmt.Fprintf(w, "retry: 2000\nevent: %s\ndata: %s\n\n", kind, data); stream.Flush() != nil {
			cancel()
		}
	}
	select {
	case s.streams <- struct{}{}:
		defer func() { <-s.streams }()
	default:
		send("notice", "Too many pages follow a log. Close one.")
		return
	}
	if m.RequireAgent() != nil {
		send("notice", "There is a log while the workspace runs.")
		return
	}
	send("notice", "Waiting for the agent…")
	err := channel.Logs(ctx, s.conn.Host, state.Project{Name: m.Project, AnyOrigin: true}, m.Name, true, func(line channel.LogLine) {
		if now, found := s.watcher.View().Find(m.Project, m.Name); found { // its env may have changed
			m = now
		}
		send("line", line.Time.Format(time.TimeOnly)+" "+line.Stage+": "+s.secrets.hider(ctx, m.Machine)(line.Text))
	})
	if err != nil {
		send("notice", err.Error())
	}
}
