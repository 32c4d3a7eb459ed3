package page

import (
	"bytes"
	"html/template"
	"net/http"
	"sync"

	"github.com/virtspace/virtspace/internal/redact"
	"github.com/virtspace/virtspace/internal/serve/watch"
)

// templates are parsed late, since most runs of the program show no page.
var templates = sync.OnceValue(func() *template.Template { return template.Must(template.ParseFS(files, "templates/*.html")) })

// frame is what every page has. Root is empty for a browser that is not let in.
type frame struct {
	Title, Root, URI string
	// Problem says why the host cannot be followed just now.
	Problem string
}

// notice is a page with nothing but a message.
type notice struct {
	frame
	Heading, Text string
}

func (s *Site) frame(view *watch.View, title string) frame {
	f := frame{Title: title, Root: s.gate.root, URI: redact.URL(s.conn.Config.URI)}
	if view.Err != nil {
		f.Problem = view.Err.Error()
	}
	return f
}

func render[P notice | overview | workspacePage](w http.ResponseWriter, status int, name string, page P) {
	var text bytes.Buffer
	if err := templates().ExecuteTemplate(&text, name+".html", page); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = text.WriteTo(w) // the browser may have gone
}
