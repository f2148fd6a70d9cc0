//go:build e2e

package e2e

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	corev1 "k8s.io/api/core/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
	"stoke.dev/stoke/test/internal/sandbox"
)

const originPassword = "opensesame"

// origin is a pod of test/images/origin, in a namespace of its own.
type origin struct {
	*sandbox.Sandbox
	address string
}

func newOrigin(s *sandbox.Sandbox) *origin {
	image, err := cluster.OriginImage()
	s.Must(err)
	deployment := build.Deployment("origin", 1, image)
	deployment.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "PASSWORD", Value: originPassword}}
	s.Create(deployment)
	address := net.JoinHostPort(s.AwaitPods(cluster.OfApp("origin"), 1)[0].Status.PodIP, "8080")
	s.AwaitReply(call.Request{Address: address}.Get("/public/"), call.Outcome{Status: http.StatusNotFound, Body: "404 page not found\n"})
	return &origin{s, address}
}

// access returns a Secret that serves for both kinds of source.
func (s *origin) access(name, password string) *corev1.Secret {
	return build.Secret(name, map[string]string{
		"username": "ci", "password": password + "\n",
		corev1.DockerConfigJsonKey: fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, s.address, basicAuth(password)),
	})
}

func (s *origin) expectCalledBy(want bool, pods []corev1.Pod) {
	log := s.MustKubectl("logs", "deployment/origin")
	for _, pod := range pods {
		if got := strings.Contains(log, "called by "+net.JoinHostPort(pod.Status.PodIP, "")); got != want {
			s.Must(fmt.Errorf("%s called the origin: %t, want %t", pod.Name, got, want))
		}
	}
}

func basicAuth(password string) string {
	return base64.StdEncoding.EncodeToString([]byte("ci:" + password))
}

func reference(secret string) *corev1.LocalObjectReference {
	if secret == "" {
		return nil
	}
	return &corev1.LocalObjectReference{Name: secret}
}

// file uploads content, and returns it as a source with the Secret, if any.
func (s *origin) file(path string, content []byte, secret string) v1.Source {
	request := call.Request{Address: s.address, Method: http.MethodPut, Target: path, Body: string(content)}
	s.Expect(request.WithHeader("Authorization", "Basic "+basicAuth(originPassword)), call.OK(""))
	return v1.Source{Archive: &v1.ArchiveSource{URL: "http://" + s.address + path, SHA256: fmt.Sprintf("%x", sha256.Sum256(content)), SecretRef: reference(secret)}}
}

// image pushes a tar.gz as an image's one layer, and returns that as a source with the Secret, if any.
func (s *origin) image(content []byte, subPath, secret string) v1.Source {
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil })
	s.Must(err)
	image, err := mutate.AppendLayers(empty.Image, layer)
	s.Must(err)
	digest, err := image.Digest()
	s.Must(err)
	target, err := name.NewDigest(s.address + "/code@" + digest.String())
	s.Must(err)
	s.Must(remote.Write(target, image, remote.WithAuth(&authn.Basic{Username: "ci", Password: originPassword})))
	return v1.Source{Image: &v1.ImageSource{Reference: target.String(), SubPath: subPath, PullSecret: reference(secret)}}
}
