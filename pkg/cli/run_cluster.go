package cli

import (
	"errors"
	"fmt"
	"sync"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/cli/internal/local"
)

// clusterForRun returns the source of Secrets and ConfigMaps. Unlike other commands, "stoke run" can use a cluster that
// does not have Stoke.
func clusterForRun(flags *kube.Flags) *local.Cluster {
	namespace, _ := flags.Namespace()
	// The client is made once, so that a later "kubectl config use-context" cannot bring in another cluster's Secrets.
	connect := sync.OnceValues(func() (corev1client.CoreV1Interface, error) {
		config, err := flags.Config().ClientConfig()
		if clientcmd.IsEmptyConfig(err) {
			return nil, errors.New("no cluster is configured; set $KUBECONFIG")
		} else if err != nil {
			return nil, fmt.Errorf("the kubeconfig cannot be used: %w; check it with %s", err, kube.Scope{Kubeconfig: flags.Scope().Kubeconfig}.Command("kubectl config view"))
		}
		config.QPS, config.Burst = 50, 100
		return corev1client.NewForConfig(config)
	})
	return &local.Cluster{Connect: connect, Namespace: namespace, Scope: flags.Scope()}
}
