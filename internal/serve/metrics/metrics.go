// Package metrics shows a host's workspaces and ports to Prometheus.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/virtspace/virtspace/internal/serve/ports"
	"github.com/virtspace/virtspace/internal/serve/watch"
)

// Handler must be made before the watcher runs.
func Handler(watcher *watch.Watcher, proxy *ports.Proxy) http.Handler {
	toReady := prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "virtspace_time_to_ready_seconds", Help: "From the start of a guest until it was first seen to be ready.",
		Buckets: []float64{1, 2, 5, 10, 20, 30, 60, 120, 300, 600},
	}, []string{"project"})
	watcher.OnReady = func(project string, took time.Duration) { toReady.WithLabelValues(project).Observe(took.Seconds()) }
	registry := prometheus.NewRegistry()
	registry.MustRegister(toReady, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collector{watcher, proxy})
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4, ErrorHandling: promhttp.ContinueOnError})
}

// collector reads all anew for each scrape, so that what is gone leaves no series.
type collector struct {
	watcher *watch.Watcher
	proxy   *ports.Proxy
}

// Describe tells nothing, which makes it an unchecked collector.
func (collector) Describe(chan<- *prometheus.Desc) {}

type sink chan<- prometheus.Metric

func (s sink) add(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
	description := prometheus.NewDesc("virtspace_"+name, help, nil, labels)
	metric, err := prometheus.NewConstMetric(description, kind, value)
	if err != nil {
		metric = prometheus.NewInvalidMetric(description, err)
	}
	s <- metric
}

func (s sink) gauge(name, help string, value float64, labels prometheus.Labels) {
	s.add(prometheus.GaugeValue, name, help, value, labels)
}

func (s sink) counter(name, help string, value int64, labels prometheus.Labels) {
	s.add(prometheus.CounterValue, name, help, float64(value), labels)
}

func one(holds bool) float64 { return map[bool]float64{true: 1}[holds] }

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	out, view := sink(metrics), c.watcher.View()
	out.gauge("libvirt_up", "Whether libvirt answers. If not, the rest is from when it last did.", one(view.Loaded && view.Err == nil), nil)
	out.gauge("host_memory_bytes", "The host's memory.", float64(view.Host.Memory), nil)
	out.gauge("host_memory_available_bytes", "What of it is free, or only caches files.", float64(view.Host.FreeMemory), nil)
	out.gauge("jobs_waiting", "Jobs in the queue for memory.", float64(view.Host.WaitingJobs), nil)
	for _, pool := range view.Host.Pools {
		out.gauge("pool_capacity_bytes", "The size of a pool's file system.", float64(pool.Capacity), prometheus.Labels{"pool": pool.Name})
		out.gauge("pool_available_bytes", "What of it is free.", float64(pool.Available), prometheus.Labels{"pool": pool.Name})
	}
	out.machines(view.Machines)
	for _, port := range c.proxy.Stats() {
		out.port(port)
	}
}

func (s sink) machines(machines []watch.Machine) {
	var jobs float64
	standby := map[[2]string]float64{}
	for _, m := range machines {
		switch {
		case m.Untaken():
			standby[[2]string{m.JobsInfo().For, m.Name}] += one(m.StandsBy())
		case m.Job:
			jobs += one(m.Active())
		default:
			s.gauge("workspace_state", "A workspace's power state.", 1, prometheus.Labels{"project": m.Project, "workspace": m.Name, "state": m.Status.State})
			s.gauge("workspace_ready", "Whether its agent last said that it is ready.", one(m.Status.Ready), prometheus.Labels{"project": m.Project, "workspace": m.Name})
		}
	}
	s.gauge("jobs_running", "Throwaway VMs that have a job, or are being made.", jobs, nil)
	for stock, count := range standby {
		s.gauge("standby_vms", "VMs that wait for a job.", count, prometheus.Labels{"project": stock[0], "workspace": stock[1]})
	}
}

func (s sink) port(port ports.Stats) {
	labels := prometheus.Labels{"project": port.Project, "protocol": port.Protocol, "listen": port.Listen.String()}
	s.gauge("port_open", "Whether the host listens on a port.", one(port.Open), labels)
	s.gauge("port_ready_backends", "The machines that it can pass a connection on to.", float64(port.ReadyBackends), labels)
	s.gauge("port_connections", "Its open connections or UDP flows.", float64(port.Active), labels)
	s.counter("port_connections_total", "Those that it has accepted.", port.Accepted, labels)
	s.counter("port_failed_total", "Those that no machine took.", port.Failed, labels)
	s.counter("port_refused_total", "Those that were past a limit.", port.Refused, labels)
	s.counter("port_received_bytes_total", "Bytes from clients.", port.BytesIn, labels)
	s.counter("port_sent_bytes_total", "Bytes to clients.", port.BytesOut, labels)
}
