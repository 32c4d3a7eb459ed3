package controller

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/internal/kube/placement"
)

var (
	readySeconds = prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "virtspace_workspace_ready_seconds", Help: "From a VM's start until its agent was ready.", Buckets: prometheus.ExponentialBuckets(1, 2, 11),
	})
	claimCount   = prometheus.NewDesc("virtspace_workspaces", "Workspaces by phase.", []string{"phase"}, nil)
	hostUp       = prometheus.NewDesc("virtspace_host_up", "Whether the host can be reached.", []string{"host"}, nil)
	hostCapacity = prometheus.NewDesc("virtspace_host_capacity", "What Workspaces may have of a host, in CPUs or bytes.", []string{"host", "resource"}, nil)
	hostReserved = prometheus.NewDesc("virtspace_host_reserved", "What Workspaces hold of a host, in CPUs or bytes.", []string{"host", "resource"}, nil)
)

func (f *fleet) setUpMetrics() error {
	return errors.Join(metrics.Registry.Register(readySeconds), metrics.Registry.Register(collector{f}))
}

type collector struct{ *fleet }

func (collector) Describe(to chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{claimCount, hostUp, hostCapacity, hostReserved} {
		to <- desc
	}
}

func (c collector) Collect(to chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value int64, labels ...string) {
		to <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	for name, state := range c.hosts.all() {
		var up int64
		if state.connection != nil {
			up = 1
		}
		gauge(hostUp, up, name)
		used, _ := c.ledger.Usage(name)
		for desc, amount := range map[*prometheus.Desc]placement.Amount{hostCapacity: state.capacity, hostReserved: used} {
			gauge(desc, amount.CPUs, name, "cpus")
			gauge(desc, amount.Memory, name, "memory")
			gauge(desc, amount.Disk, name, "disk")
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	var claims api.WorkspaceList
	if c.client.List(ctx, &claims, client.UnsafeDisableDeepCopy) != nil {
		return // the cache has not started
	}
	counts := map[api.Phase]int64{}
	for i := range claims.Items {
		counts[claims.Items[i].Status.Phase]++
	}
	for _, phase := range api.Phases {
		gauge(claimCount, counts[phase], string(phase))
	}
}
