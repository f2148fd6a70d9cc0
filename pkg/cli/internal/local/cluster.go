package local

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/internal/function/references"
	"stoke.dev/stoke/pkg/internal/kube/problem"
)

const readTimeout = 15 * time.Second

// Cluster reads Secrets and ConfigMaps. It keeps no copy, so each load gets their current content.
type Cluster struct {
	// Connect is called only when a function refers to an object.
	Connect   func() (corev1client.CoreV1Interface, error)
	Namespace string
	Scope     kube.Scope
}

// clusterError is a failure to get what a function refers to.
type clusterError struct{ error }

// Read implements version.Reader. It returns nil for an object that does not exist.
func (c *Cluster) Read(ctx context.Context, kind references.Kind, name string) (references.Content, error) {
	content, err := c.get(ctx, kind, name)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = fmt.Errorf("the cluster cannot be reached: %w; start it, or choose another --context", failure.Err)
	}
	switch {
	case err == nil:
		return content, nil
	case apierrors.IsNotFound(err):
		return nil, nil
	case apierrors.IsUnauthorized(err):
		err = errors.New("the cluster does not accept your credentials; sign in again, or choose another --context")
	}
	return nil, fmt.Errorf("the %s %q cannot be read: %w", kind, name, kube.Advise(c.Scope, err))
}

func (c *Cluster) get(ctx context.Context, kind references.Kind, name string) (references.Content, error) {
	client, err := c.Connect()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	content := references.Content{}
	if kind == references.Secret {
		secret, err := client.Secrets(c.Namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		maps.Copy(content, secret.Data)
		return content, nil
	}
	configMap, err := client.ConfigMaps(c.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	maps.Copy(content, configMap.BinaryData)
	for key, text := range configMap.Data {
		content[key] = []byte(text)
	}
	return content, nil
}

// explain adds the next step to an error of version.Resolve.
func (c *Cluster) explain(err error) error {
	if p, ok := errors.AsType[*problem.Error](err); ok && p.Missing != nil {
		kind := strings.ToLower(p.Missing.Kind)
		create := c.Scope.Command("kubectl create "+strings.Replace(kind, "secret", "secret generic", 1), p.Missing.Name, "--from-literal=KEY=VALUE")
		err = fmt.Errorf("the namespace %q has no %s %q; choose another --namespace, or make it with %s", c.Namespace, p.Missing.Kind, p.Missing.Name, create)
	}
	return clusterError{err}
}
