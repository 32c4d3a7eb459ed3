package page

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/virtspace/virtspace/internal/serve/watch"
	"github.com/virtspace/virtspace/spec"
)

// jobsSection stands for the projects of all throwaway VMs. No project can have that name.
const jobsSection = "Jobs"

type overview struct {
	frame
	Loaded bool
	Filter string
	// Total counts the machines, and Shown those that pass the filter.
	Total, Shown, WaitingJobs int
	Tally                     []count
	Meters                    []meter
	Sections                  []*section
}

// section is a project.
type section struct {
	Name  string
	Tally []count
	Rows  []row
}

// count is how many machines are in one state.
type count struct {
	State, Tone string
	Machines    int
}

type meter struct {
	Name, Text string
	Percent    uint64
}

func meterOf(name string, used, total uint64) meter {
	return meter{name, spec.Size(used).Rounded() + " of " + spec.Size(total).Rounded(), 100 * min(used, total) / max(total, 1)}
}

func tallied(tally []count, r row) []count {
	at := slices.IndexFunc(tally, func(c count) bool { return c.State == r.State })
	if at < 0 {
		tones := []string{"bad", "busy", "good", "off"}
		tally = append(tally, count{r.State, r.Tone, 1})
		slices.SortFunc(tally, func(a, b count) int {
			return cmp.Or(slices.Index(tones, a.Tone)-slices.Index(tones, b.Tone), strings.Compare(a.State, b.State))
		})
	} else {
		tally[at].Machines++
	}
	return tally
}

func (s *Site) viewer(r *http.Request, view *watch.View) viewer {
	v := viewer{root: s.gate.root, host: (&url.URL{Host: r.Host}).Hostname(), serving: view.Host.Serving, now: time.Now()}
	if s.conn.Host.Local() {
		peer, _ := netip.ParseAddrPort(r.RemoteAddr)
		v.near = peer.Addr().IsLoopback()
	} else if uri, err := url.Parse(s.conn.Config.URI); err == nil {
		v.host = uri.Hostname()
	}
	return v
}

func (s *Site) showOverview(w http.ResponseWriter, r *http.Request) {
	view := s.watcher.View()
	page := newOverview(view, r.URL.Query().Get("q"), s.viewer(r, view), func(m watch.Machine) func(string) string { return s.secrets.hider(r.Context(), m.Machine) })
	page.frame = s.frame(view, "Workspaces")
	render(w, http.StatusOK, "overview", page)
}

func newOverview(view *watch.View, filter string, v viewer, hider func(watch.Machine) func(string) string) overview {
	page := overview{Loaded: view.Loaded, Filter: filter, Total: len(view.Machines), WaitingJobs: view.Host.WaitingJobs}
	if host := view.Host; host.Memory > 0 {
		page.Meters = append(page.Meters, meterOf("Memory", host.Memory-min(host.FreeMemory, host.Memory), host.Memory))
	}
	for _, pool := range view.Host.Pools {
		page.Meters = append(page.Meters, meterOf("Pool "+pool.Name, pool.Capacity-min(pool.Available, pool.Capacity), pool.Capacity))
	}
	sections := map[string]*section{}
	for _, m := range view.Machines {
		r, name := v.row(m, hider(m)), m.Project
		if m.Job {
			r.Name, name = fmt.Sprintf("%s (%s)", m.Name, cmp.Or(m.JobsInfo().Name, m.Project)), jobsSection
		}
		if page.Tally = tallied(page.Tally, r); !passes(name, r, filter) {
			continue
		}
		if sections[name] == nil {
			sections[name] = &section{Name: name}
			page.Sections = append(page.Sections, sections[name])
		}
		sections[name].Rows, sections[name].Tally = append(sections[name].Rows, r), tallied(sections[name].Tally, r)
		page.Shown++
	}
	if at := slices.Index(page.Sections, sections[jobsSection]); at >= 0 {
		page.Sections = append(slices.Delete(page.Sections, at, at+1), sections[jobsSection])
	}
	return page
}

// passes wants each word of the filter somewhere in the row.
func passes(project string, r row, filter string) bool {
	text := strings.Join([]string{project, r.Name, r.State, r.Address, r.Detail}, " ")
	for _, port := range r.Ports {
		text += " " + port.Title
	}
	text = strings.ToLower(text)
	return !slices.ContainsFunc(strings.Fields(strings.ToLower(filter)), func(word string) bool { return !strings.Contains(text, word) })
}
