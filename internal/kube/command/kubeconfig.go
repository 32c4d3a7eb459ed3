package command

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/internal/kube/link"
	"github.com/virtspace/virtspace/spec"
)

func kubeconfigCommand(cluster *cluster) *cobra.Command {
	var namespaces []string
	var server string
	var lifetime time.Duration
	command := &cobra.Command{
		Use: "kubeconfig NAME", Short: "Print a kubeconfig with which a link may claim Workspaces in some central namespaces, and no more",
		Long: "Run it against the central cluster, as an administrator. It makes the ServiceAccount virtspace-link-NAME\n" +
			"in the first namespace; deleting that revokes its tokens. Run it again for a new token.",
		Example: "  (umask 077; virtspace-controller kubeconfig apps --namespace team-a > central.kubeconfig)", Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if err := spec.CheckName(args[0]); err != nil {
				return err
			}
			if len(namespaces) == 0 || lifetime < 10*time.Minute {
				return fmt.Errorf("give at least one --namespace, and a --duration of 10m or more")
			}
			config, err := cluster.config()
			if err != nil {
				return err
			}
			central, err := client.New(config, client.Options{Scheme: api.NewScheme()})
			if err := cmp.Or(err, rest.LoadTLSFiles(config)); err != nil {
				return err
			}
			token, err := link.Grant(command.Context(), central, args[0], namespaces, lifetime)
			if err != nil {
				return err
			}
			text, err := clientcmd.Write(clientcmdapi.Config{
				Clusters:       map[string]*clientcmdapi.Cluster{"central": {Server: cmp.Or(server, config.Host), CertificateAuthorityData: config.CAData, TLSServerName: config.ServerName}},
				AuthInfos:      map[string]*clientcmdapi.AuthInfo{args[0]: {Token: token.Token}},
				Contexts:       map[string]*clientcmdapi.Context{"central": {Cluster: "central", AuthInfo: args[0], Namespace: namespaces[0]}},
				CurrentContext: "central",
			})
			if err == nil {
				command.PrintErrln("The token expires at", token.ExpirationTimestamp.UTC().Format(time.RFC3339))
				_, err = command.OutOrStdout().Write(text)
			}
			return err
		},
	}
	command.Flags().StringSliceVar(&namespaces, "namespace", nil, "a central `namespace` to allow; give it once for each")
	command.Flags().StringVar(&server, "server", "", "the central cluster's `URL` as the link reaches it (default the kubeconfig's)")
	command.Flags().DurationVar(&lifetime, "duration", 365*24*time.Hour, "how long the token should last; the cluster may give less")
	return command
}
