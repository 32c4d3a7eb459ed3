package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/virtspace/virtspace/internal/kube/api"
)

// cluster is the one that the program runs against.
type cluster struct {
	kubeconfig, namespace         string
	metricsAddress, healthAddress string
}

func (c *cluster) addServingFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.namespace, "namespace", "", "the `namespace` of the leader's Lease and of the Hosts' credentials (default the kubeconfig's or the pod's)")
	flags.StringVar(&c.metricsAddress, "metrics-address", ":8080", "the `address` that serves /metrics; 0 turns that off")
	flags.StringVar(&c.healthAddress, "health-address", ":8081", "the `address` that serves /healthz and /readyz; 0 turns that off")
}

func (c *cluster) config() (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.kubeconfig
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured: pass --kubeconfig, or run this in a pod")
	} else if err != nil {
		return nil, err
	}
	namespace, _, err := loader.Namespace()
	c.namespace = cmp.Or(c.namespace, namespace)
	config.QPS = -1 // the API server's own fairness does better
	return config, err
}

// run serves until ctx ends. The controller and the link share one Lease, so a
// cluster that is given both runs only one.
func (c *cluster) run(ctx context.Context, setUp func(context.Context, ctrl.Manager) error) error {
	config, err := c.config()
	if err != nil {
		return err
	}
	scheme := api.NewScheme()
	if err := apiextensionsv1.AddToScheme(scheme); err != nil {
		return err
	}
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Scheme: scheme, Metrics: metricsserver.Options{BindAddress: c.metricsAddress}, HealthProbeBindAddress: c.healthAddress,
		LeaderElection: true, LeaderElectionID: "virtspace-controller", LeaderElectionNamespace: c.namespace, LeaderElectionReleaseOnCancel: true,
		Cache: cache.Options{DefaultTransform: cache.TransformStripManagedFields()},
		// Caching would take the right to list them all.
		Client: client.Options{Cache: &client.CacheOptions{DisableFor: []client.Object{&corev1.Secret{}, &corev1.Namespace{}, &rbacv1.Role{}, &rbacv1.ClusterRole{}}}},
	})
	if err != nil {
		return err
	}
	err = setUp(ctx, manager)
	if meta.IsNoMatchError(err) {
		return fmt.Errorf("the cluster does not serve all the kinds of %s: install the Helm chart, or `kubectl apply` its crds folder", api.GroupVersion)
	}
	if err := cmp.Or(err, manager.AddHealthzCheck("ping", healthz.Ping), manager.AddReadyzCheck("ping", healthz.Ping)); err != nil {
		return err
	}
	return manager.Start(ctx)
}
