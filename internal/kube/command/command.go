// Package command is virtspace-controller's command line.
package command

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/virtspace/virtspace/internal/kube/controller"
	"github.com/virtspace/virtspace/internal/kube/link"
	"github.com/virtspace/virtspace/internal/version"
)

// Main runs a command line, and returns its exit status.
func Main(args []string, dial controller.Dialer) int {
	logger := logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil))
	ctrl.SetLogger(logger)
	klog.SetLogger(logger)
	cluster := new(cluster)
	root := controllerCommand(cluster, dial)
	root.PersistentFlags().StringVar(&cluster.kubeconfig, "kubeconfig", "", "the cluster's kubeconfig `file` (default $KUBECONFIG, ~/.kube/config, then the pod's account)")
	root.AddCommand(linkCommand(cluster), kubeconfigCommand(cluster))
	root.CompletionOptions.DisableDefaultCmd, root.SilenceUsage, root.SilenceErrors = true, true, true
	root.SetArgs(args)
	if err := root.ExecuteContext(ctrl.SetupSignalHandler()); err != nil {
		fmt.Fprintln(os.Stderr, "virtspace-controller:", err)
		return 1
	}
	return 0
}

func controllerCommand(cluster *cluster, dial controller.Dialer) *cobra.Command {
	options := controller.Options{Dial: dial}
	command := &cobra.Command{
		Use: "virtspace-controller", Short: "Make a VM on a libvirt Host for each Workspace in a Kubernetes cluster",
		Example: "  virtspace-controller --kubeconfig controller.kubeconfig --namespace virtspace",
		Version: version.Version, Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := controller.CheckPrefix(options.Prefix); err != nil {
				return err
			}
			if err := checkPeriods(options.Resync, options.HostInterval, options.HostTimeout); err != nil {
				return err
			}
			return cluster.run(command.Context(), func(ctx context.Context, manager ctrl.Manager) error {
				options.CredentialsNamespace = cluster.namespace
				return controller.Setup(ctx, manager, options)
			})
		},
	}
	flags := command.Flags()
	cluster.addServingFlags(flags)
	flags.StringVar(&options.Prefix, "prefix", "k8s", "the start of each project's `name`; clusters that share a host need different ones")
	flags.StringVar(&options.AgentDir, "agent-dir", "", "the `folder` of the agents (default beside this program)")
	flags.StringVar(&options.CacheDir, "cache-dir", "", "the `folder` for downloads (default $XDG_CACHE_HOME/virtspace)")
	flags.DurationVar(&options.Resync, "resync", time.Minute, "how often to look at a settled Workspace")
	flags.DurationVar(&options.HostInterval, "host-interval", 15*time.Second, "how often to measure a Host")
	flags.DurationVar(&options.HostTimeout, "host-timeout", 30*time.Second, "how long a Host may take to answer before it counts as unreachable")
	return command
}

func linkCommand(cluster *cluster) *cobra.Command {
	var options link.Options
	command := &cobra.Command{
		Use: "link", Short: "Pass this cluster's Workspaces to a central cluster",
		Example: "  virtspace-controller link --central-kubeconfig central.kubeconfig", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := checkPeriods(options.Resync); err != nil {
				return err
			}
			return cluster.run(command.Context(), func(ctx context.Context, manager ctrl.Manager) error {
				local, err := client.New(manager.GetConfig(), client.Options{Scheme: manager.GetScheme()})
				if err != nil {
					return err
				}
				if options.ClusterID == "" {
					var system corev1.Namespace
					if err := local.Get(ctx, client.ObjectKey{Name: "kube-system"}, &system); err != nil {
						return err
					}
					options.ClusterID = string(system.UID)
				}
				if err := link.InstallDefinitions(ctx, local); err != nil {
					return err
				}
				return link.Setup(manager, options)
			})
		},
	}
	flags := command.Flags()
	cluster.addServingFlags(flags)
	flags.StringVar(&options.CentralKubeconfig, "central-kubeconfig", "", "the default credentials for the central cluster, a `file` from the kubeconfig command")
	flags.StringVar(&options.ClusterID, "cluster-id", "", "the `text` that marks this cluster's central claims (default the UID of kube-system)")
	flags.DurationVar(&options.Resync, "resync", 15*time.Second, "how often to compare templates and settled Workspaces")
	_ = command.MarkFlagRequired("central-kubeconfig") // the flag exists
	return command
}

func checkPeriods(periods ...time.Duration) error {
	for _, period := range periods {
		if period < time.Second {
			return fmt.Errorf("%s is too short a time: give 1s or more", period)
		}
	}
	return nil
}
