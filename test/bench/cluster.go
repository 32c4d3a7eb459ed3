package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/internal/kube/command"
	"github.com/virtspace/virtspace/test/cluster"
)

const (
	simulatedHosts = 200
	namespaces     = 50
	// asController makes this program the real controller, with simulated hosts.
	asController   = "VIRTSPACE_BENCH_CONTROLLER"
	metricsAddress = "127.0.0.1:18080"
)

func init() {
	if os.Getenv(asController) != "" {
		os.Exit(command.Main(os.Args[1:], dialSimulated))
	}
	register("cluster", clusterScale)
}

func clusterScale(b *bench) error {
	fmt.Println("  SIMULATED: a real API server and controller, and 200 hosts that only count their VMs")
	few, err := b.placeClaims(500)
	if err != nil {
		return err
	}
	many, err := b.placeClaims(simulatedHosts * claimsPerHost)
	if err != nil {
		return err
	}
	b.atMost("overcommitted hosts", float64(few.overcommitted+many.overcommitted), 0)
	b.atMost("the controller's peak memory in MB", many.peakMB, 500)
	b.atMost("time per claim, at 5,000 / at 500", many.perClaim.Seconds()/few.perClaim.Seconds(), 1.5)
	return nil
}

type placed struct {
	perClaim      time.Duration
	peakMB        float64
	overcommitted int
}

// placeClaims times a new cluster from its first claim until all are Ready.
func (b *bench) placeClaims(count int) (result placed, err error) {
	ctx := context.Background()
	c, err := cluster.Start(b.dir)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, c.Stop()) }()
	controller, err := b.startController(c)
	if err != nil {
		return result, err
	}
	defer func() { _, _ = controller.Process.Kill(), controller.Wait() }()
	template := &api.WorkspaceTemplate{ObjectMeta: metav1.ObjectMeta{Name: "debian"}}
	template.Spec.Workspace = runtime.RawExtension{Raw: []byte(`{"image": "debian-13", "cpus": 2, "memory": "4GiB"}`)}
	err = errors.Join(
		c.Client.Create(ctx, template),
		createAll(c, simulatedHosts, func(i int) client.Object {
			return &api.Host{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("host-", i)}, Spec: api.HostSpec{URI: "qemu:///simulated"}}
		}))
	if err == nil {
		err = awaitMetric(`virtspace_host_up{.*} 1`, simulatedHosts)
	}
	if err != nil {
		return result, err
	}
	began := time.Now()
	err = createAll(c, count, func(i int) client.Object {
		meta := metav1.ObjectMeta{Namespace: fmt.Sprint("team-", i%namespaces), Name: fmt.Sprint("vm-", i)}
		return &api.Workspace{ObjectMeta: meta, Spec: api.WorkspaceSpec{TemplateRef: api.Reference{Name: template.Name}}}
	})
	if err == nil {
		err = awaitMetric(fmt.Sprintf(`virtspace_workspaces{phase="Ready"} %d`, count), 1)
	}
	if err != nil {
		return result, err
	}
	result.perClaim = time.Since(began) / time.Duration(count)
	var claims api.WorkspaceList
	result.peakMB, err = peakMB(controller.Process.Pid)
	if err := errors.Join(err, c.Client.List(ctx, &claims)); err != nil {
		return result, err
	}
	perHost := map[string]int{}
	for _, claim := range claims.Items {
		if perHost[claim.Status.Host]++; perHost[claim.Status.Host] == claimsPerHost+1 {
			result.overcommitted++
		}
	}
	fmt.Printf("  %5d claims Ready on %d hosts: %.1f ms each, %.0f MB\n", count, len(perHost), result.perClaim.Seconds()*1000, result.peakMB)
	return result, err
}

func (b *bench) startController(c *cluster.Cluster) (*exec.Cmd, error) {
	var served []string
	for i := range namespaces {
		served = append(served, fmt.Sprint("team-", i))
	}
	kubeconfig, err := c.Install(served)
	if err != nil {
		return nil, err
	}
	file := filepath.Join(b.dir, "controller.kubeconfig")
	controller := exec.Command("/proc/self/exe", "--kubeconfig", file, "--metrics-address", metricsAddress, "--health-address", "0")
	controller.Env = []string{asController + "=1", "TMPDIR=" + b.dir}
	return controller, errors.Join(os.WriteFile(file, kubeconfig, 0o600), controller.Start())
}

func createAll(c *cluster.Cluster, count int, object func(int) client.Object) error {
	group, ctx := errgroup.WithContext(context.Background())
	group.SetLimit(8)
	for i := range count {
		group.Go(func() error { return c.Client.Create(ctx, object(i)) })
	}
	return group.Wait()
}

// awaitMetric waits until that many of the controller's metrics match.
func awaitMetric(pattern string, count int) error {
	line := regexp.MustCompile("(?m)^" + pattern + "$")
	return retry(500*time.Millisecond, func() error {
		response, err := http.Get("http://" + metricsAddress + "/metrics")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		if found := len(line.FindAll(text, -1)); err == nil && found != count {
			err = fmt.Errorf("%d metrics match %s, and not %d", found, pattern, count)
		}
		return err
	})
}
