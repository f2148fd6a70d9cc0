//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/cluster"
	"stoke.dev/stoke/test/internal/sandbox"
)

// rights say whether each "VERB RESOURCE[.GROUP][/SUBRESOURCE] [NAME]" is allowed.
type rights map[string]bool

func (r rights) check(t *testing.T, s *sandbox.Sandbox, user, namespace string) (errs error) {
	for action, want := range r {
		words := append(strings.Fields(action), "")
		asked := &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: words[0], Name: words[2]}
		asked.Resource, asked.Subresource, _ = strings.Cut(words[1], "/")
		asked.Resource, asked.Group, _ = strings.Cut(asked.Resource, ".")
		review, err := s.Cluster.Kube.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: asked},
		}, metav1.CreateOptions{})
		s.Must(err)
		if review.Status.Allowed != want {
			errs = errors.Join(errs, fmt.Errorf("%s may %s in %q: %t, want %t", user, action, namespace, !want, want))
		}
	}
	return errs
}

func TestStokeHasOnlyTheRightsThatItNeeds(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t)
	nothingOfUsers := rights{
		"get secrets db": false, "list secrets": false, "watch secrets": false, "list configmaps": false, "list pods": false,
		"create pods": false, "update functions.stoke.dev": false, "update httptriggers.stoke.dev/status": false,
	}
	for _, test := range []struct {
		account, namespace string
		rights             rights
	}{
		{"gateway", s.Namespace, nothingOfUsers},
		{"gateway", s.Namespace, rights{"list httptriggers.stoke.dev": true, "list functions.stoke.dev": false}},
		{"gateway", cluster.SystemNamespace, rights{
			"get secrets gateway-keys": true, "update secrets gateway-keys": false, "get secrets controller-keys": false,
			"get secrets webhook-certs": false, "list secrets": false, "update configmaps config-runtimes": false,
		}},
		{"webhook", s.Namespace, nothingOfUsers},
		{"webhook", cluster.SystemNamespace, rights{
			"list secrets webhook-certs": true, "list secrets": false, "watch secrets": false, "get secrets controller-keys": false,
			"get secrets gateway-keys": false, "update configmaps config-runtimes": false,
		}},
		{"webhook", "", rights{
			"update validatingwebhookconfigurations.admissionregistration.k8s.io config.webhook.stoke.dev": true,
			"update validatingwebhookconfigurations.admissionregistration.k8s.io another":                  false,
			"create mutatingwebhookconfigurations.admissionregistration.k8s.io":                            false,
		}},
		{"controller", s.Namespace, rights{
			"get secrets db": true, "update secrets db": false, "delete secrets db": false, "create pods/exec": false,
			"get pods/log": false, "create serviceaccounts/token": false, "create rolebindings.rbac.authorization.k8s.io": false,
			"update functions.stoke.dev": false, "delete functions.stoke.dev": false, "update httptriggers.stoke.dev": false,
		}},
	} {
		if err := test.rights.check(t, s, "system:serviceaccount:stoke-system:"+test.account, test.namespace); err != nil {
			t.Error(err)
		}
	}
}

func TestKubernetesRolesCoverStokesKinds(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t)
	kinds := strings.Fields(s.MustKubectl("api-resources", "--api-group", "stoke.dev", "--output", "name"))
	if len(kinds) == 0 {
		t.Fatal("The cluster has none of Stoke's kinds")
	}
	for role, mayWrite := range map[string]bool{"view": false, "edit": true, "admin": true} {
		s.MustKubectl("create", "rolebinding", role, "--clusterrole", role, "--user", role)
		want := rights{}
		for _, kind := range kinds {
			want["list "+kind], want["update "+kind+"/status"], want["patch "+kind+"/status"] = true, false, false
			want["create "+kind], want["patch "+kind], want["delete "+kind] = mayWrite, mayWrite, mayWrite
		}
		s.Await("the rights of "+role, func() error { return want.check(t, s, role, s.Namespace) })
	}
}

// worksAsATenant has the role edit in one namespace, and no more.
func (d *developer) worksAsATenant() {
	user := "tenant-of-" + d.Namespace
	d.MustKubectl("create", "rolebinding", "edit", "--clusterrole", "edit", "--user", user)
	d.Deploy(build.Environment(v1.RuntimeNode, 1))
	config, err := clientcmd.LoadFromFile(os.Getenv("KUBECONFIG"))
	d.Must(err)
	d.Must(clientcmd.ResolveLocalPaths(config))
	config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo].Impersonate = user
	path := filepath.Join(d.t.TempDir(), "kubeconfig")
	d.Must(clientcmd.WriteToFile(*config, path))
	d.env = []string{"KUBECONFIG=" + path}

	d.write("hello.js", says("hello"))
	d.stoke(0, "hello", "deploy", "hello.js")
	d.stoke(0, "hello", "describe", "hello")
	d.stoke(1, cluster.SystemNamespace, "invoke", "hello")

	d.MustKubectl("create", "rolebinding", user, "--namespace", cluster.SystemNamespace, "--role", "stoke-invoke", "--user", user)
	d.t.Cleanup(func() { d.MustKubectl("delete", "rolebinding", user, "--namespace", cluster.SystemNamespace) })
	invoker := rights{"create pods/portforward": true, "create pods/exec": false, "get pods/log": false, "list secrets": false}
	d.Await("the right to invoke", func() error { return invoker.check(d.t, d.Sandbox, user, cluster.SystemNamespace) })
	d.stoke(0, "hello", "invoke", "hello")
	d.stoke(0, "hello", "delete", "hello")
}
