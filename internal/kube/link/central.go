package link

import (
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/internal/layout"
)

const (
	// credentialsName is that of a namespace's own Secret for the central cluster.
	credentialsName = "virtspace-link"
	credentialsKey  = "kubeconfig"
)

// central makes clients of the central cluster.
type central struct {
	path   string
	scheme *runtime.Scheme

	mu      sync.Mutex
	clients map[string]client.Client
}

// client uses a namespace's own credentials, or the default ones if own is nil.
func (c *central) client(own *corev1.Secret) (client.Client, error) {
	config, err := clientcmd.BuildConfigFromFlags("", c.path)
	if err != nil {
		return nil, fmt.Errorf("cannot use the central cluster's kubeconfig: %w", err)
	}
	if own != nil {
		if config, err = withIdentity(config, own.Data[credentialsKey]); err != nil {
			return nil, fmt.Errorf("the Secret %s: %w", own.Name, err)
		}
	}
	key := layout.Digest(config.Host, config.BearerToken, string(config.CAData), string(config.CertData), string(config.KeyData), fmt.Sprint(own == nil))
	c.mu.Lock()
	defer c.mu.Unlock()
	const mostClients = 1024
	if known := c.clients[key]; known != nil {
		return known, nil
	} else if c.clients == nil || len(c.clients) >= mostClients {
		c.clients = map[string]client.Client{}
	}
	// With fixed mappings, a client can be made while the central cluster is down.
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(api.GroupVersion.WithKind("Workspace"), meta.RESTScopeNamespace)
	mapper.Add(api.GroupVersion.WithKind("WorkspaceTemplate"), meta.RESTScopeRoot)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Secret"), meta.RESTScopeNamespace)
	mapper.Add(rbacv1.SchemeGroupVersion.WithKind("ClusterRole"), meta.RESTScopeRoot)
	config.Timeout, config.QPS = 10*time.Second, -1
	c.clients[key], err = client.New(config, client.Options{Scheme: c.scheme, Mapper: mapper})
	return c.clients[key], err
}

// withIdentity takes only a token or certificate from a tenant's kubeconfig,
// which could otherwise make the link run a program, read a file or call any address.
func withIdentity(base *rest.Config, kubeconfig []byte) (*rest.Config, error) {
	errNone := errors.New("its key kubeconfig has no user with a token or an embedded certificate: ask an administrator of the central cluster for credentials")
	parsed, err := clientcmd.Load(kubeconfig)
	if err != nil || parsed.Contexts[parsed.CurrentContext] == nil {
		return nil, errNone
	}
	user := parsed.AuthInfos[parsed.Contexts[parsed.CurrentContext].AuthInfo]
	if user == nil || user.Token == "" && len(user.ClientCertificateData) == 0 {
		return nil, errNone
	}
	config := rest.AnonymousClientConfig(base)
	config.BearerToken, config.CertData, config.KeyData = user.Token, user.ClientCertificateData, user.ClientKeyData
	return config, nil
}
