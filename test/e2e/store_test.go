//go:build e2e

package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
	"stoke.dev/stoke/test/internal/sandbox"
)

// writeApp writes a function that answers with its name, beside so many bytes that cannot be compressed.
func (d *developer) writeApp(name string, bytes int) {
	var seed [32]byte
	copy(seed[:], name)
	noise := make([]byte, bytes)
	_, _ = rand.NewChaCha8(seed).Read(noise)
	d.write(name+"/index.js", says(name))
	d.write(name+"/noise", string(noise))
}

func (d *developer) inSystem(args ...string) string {
	d.t.Helper()
	return d.MustKubectl(append(args, "--namespace", cluster.SystemNamespace)...)
}

func (d *developer) scaleStore(replicas int) {
	d.inSystem("scale", "statefulset/store", fmt.Sprint("--replicas=", replicas))
	_, err := d.Cluster.AwaitPods(context.WithoutCancel(d.t.Context()), cluster.SystemNamespace, cluster.OfComponent("store"), replicas)
	d.Must(err)
}

// emptyGatewayCaches leaves the store with the only copy of any code.
func (d *developer) emptyGatewayCaches() {
	for _, pod := range awaitComponent(d.t.Context(), d.Sandbox, "gateway") {
		d.MustKubectl("exec", "--namespace", cluster.SystemNamespace, pod.Name, "--", "sh", "-c", "rm -f /cache/code/*")
	}
}

func (d *developer) namespaceUID() string {
	return d.MustKubectl("get", "namespace", d.Namespace, "--output", "jsonpath={.metadata.uid}")
}

// usesTheStore holds for any store. disrupt has a server of it die, and hasBucket looks inside it.
func usesTheStore(t *testing.T, disrupt func(namespaceUID string), hasBucket func(namespaceUID string) bool) {
	settings := setting(t, sandbox.New(t), "config-store")
	// Otherwise a warm pod would need no store.
	settings.set("prefetch-bytes", "0")
	settings.set("code-bytes", "5Mi")
	d, neighbour := newDeveloper(t), newDeveloper(t)
	d.Create(build.Environment(v1.RuntimeNode, 1))
	neighbour.Create(build.Environment(v1.RuntimeNode, 1))
	d.writeApp("first", 2<<20)
	d.stoke(0, "for the store", "deploy", "first", "--idle-timeout", "1s")
	d.AwaitPods(cluster.OfFunction("first"), 0)

	d.emptyGatewayCaches()
	disrupt(d.namespaceUID())
	d.stoke(0, "first", "invoke", "first")
	d.writeApp("second", 2<<20)
	d.stoke(0, "Ready", "deploy", "second", "--executor", "deployment")
	d.awaitAnswer("second", "second")

	d.writeApp("third", 2<<20)
	d.stoke(1, "code-bytes of config-store sets to 5Mi", "deploy", "third")
	neighbour.writeApp("third", 2<<20)
	neighbour.stoke(0, "Ready", "deploy", "third")

	first := &v1.Function{ObjectMeta: d.Named("first")}
	d.Refresh(first)
	stolen := build.Function("stolen", v1.RuntimeNode, first.Spec.Source)
	neighbour.Create(stolen)
	neighbour.AwaitFailure(stolen, v1.ReasonDownloadFailed, "the store does not have it")

	uid := d.namespaceUID()
	if !hasBucket(uid) {
		t.Fatal("The store has no bucket for the namespace")
	}
	d.Must(d.Cluster.DeleteNamespace(t.Context(), d.Namespace))
	d.Await("the namespace's code to go", func() error {
		if hasBucket(uid) {
			return errors.New("it is there")
		}
		return nil
	})
}

func TestOwnStore(t *testing.T) {
	if err := cluster.CanCrash(); err != nil {
		t.Skip("This test kills a container:", err)
	}
	d := newDeveloper(t)
	usesTheStore(t, func(string) {
		pods, err := d.Cluster.AwaitPods(t.Context(), cluster.SystemNamespace, cluster.OfComponent("store"), 1)
		d.Must(errors.Join(err, cluster.Crash(t.Context(), &pods[0], "store")))
	}, func(uid string) bool {
		return strings.Contains(d.MustKubectl("exec", "--namespace", cluster.SystemNamespace, "store-0", "--", "find", "/data", "-maxdepth", "4"), uid)
	})
}

func TestExternalStoreLosesAServer(t *testing.T) {
	skipIfShort(t)
	if err := cluster.CanCrash(); err != nil {
		t.Skip("This test kills a container:", err)
	}
	d := newDeveloper(t)
	pods, urls := startNATSCluster(d.Sandbox)
	credentials := build.Secret("store-credentials", map[string]string{"username": "stoke", "password": "password\n"})
	d.Must(d.Cluster.Create(t.Context(), cluster.SystemNamespace, credentials))
	t.Cleanup(func() { d.inSystem("delete", "secret", credentials.Name) })
	settings := setting(t, d.Sandbox, "config-store")
	settings.set("url", urls)
	settings.set("secret", credentials.Name)
	settings.set("replicas", "3")
	d.scaleStore(0)
	t.Cleanup(func() { d.scaleStore(1) })

	conn, err := nats.Connect(urls, nats.UserInfo("stoke", "password"))
	d.Must(err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	d.Must(err)
	streamOf := func(uid string) (info *jetstream.StreamInfo) {
		d.Await("the cluster to answer", func() error {
			stream, err := js.Stream(t.Context(), "OBJ_stoke-code-v1-"+uid)
			if err == nil {
				info = stream.CachedInfo()
			} else if !errors.Is(err, jetstream.ErrStreamNotFound) {
				return err
			}
			return nil
		})
		return info
	}
	streamOf("none")
	usesTheStore(t, func(uid string) {
		leader := pods[streamOf(uid).Cluster.Leader]
		d.Must(cluster.Crash(t.Context(), leader, "app"))
	}, func(uid string) bool { return streamOf(uid) != nil })
}

// startNATSCluster runs three servers, of which none comes back if it is killed.
func startNATSCluster(s *sandbox.Sandbox) (byName map[string]*corev1.Pod, urls string) {
	image, err := cluster.NATSImage()
	s.Must(err)
	s.Create(&corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "nats"},
		Spec:       corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: map[string]string{"app": "nats"}, PublishNotReadyAddresses: true},
	})
	names, routes := []string{"a", "b", "c"}, []string{}
	for _, name := range names {
		routes = append(routes, fmt.Sprintf("nats://%s.nats.%s.svc.cluster.local:6222", name, s.Namespace))
	}
	for _, name := range names {
		template := build.Deployment("nats", 1, image).Spec.Template
		pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		pod.Name, pod.Spec.Hostname, pod.Spec.Subdomain, pod.Spec.RestartPolicy = name, name, "nats", corev1.RestartPolicyNever
		pod.Spec.Containers[0].Args = []string{
			"--name", name, "--jetstream", "--store_dir", "/tmp", "--user", "stoke", "--pass", "password",
			"--cluster_name", "test", "--cluster", "nats://0.0.0.0:6222", "--routes", strings.Join(routes, ","),
		}
		s.Create(pod)
	}
	byName = map[string]*corev1.Pod{}
	var addresses []string
	for _, pod := range s.AwaitPods(cluster.OfApp("nats"), len(names)) {
		byName[pod.Name], addresses = &pod, append(addresses, "nats://"+net.JoinHostPort(pod.Status.PodIP, "4222"))
	}
	return byName, strings.Join(addresses, ",")
}

func TestWithoutTheStore(t *testing.T) {
	d := newDeveloper(t)
	setting(t, d.Sandbox, "config-store").set("prefetch-bytes", "0")
	d.Create(build.Environment(v1.RuntimeNode, 1))
	d.writeApp("stored", 2<<20)
	d.stoke(0, "for the store", "deploy", "stored", "--idle-timeout", "1s")
	d.AwaitPods(cluster.OfFunction("stored"), 0)
	// Each gateway that a pod has asked keeps a copy, and the pod tries until it finds one that has.
	t.Cleanup(func() { d.scaleStore(1) })
	d.scaleStore(0)
	d.stoke(0, "stored", "invoke", "stored")

	const isDefault = "storageclass.kubernetes.io/is-default-class"
	d.MustKubectl("annotate", "storageclass", "local", isDefault+"-")
	t.Cleanup(func() {
		d.MustKubectl("annotate", "storageclass", "local", isDefault+"=true")
		// The scheduler would take five minutes to see that the pending pod's claim has been given a class.
		d.inSystem("wait", "--for=jsonpath={.spec.storageClassName}=local", "--timeout=2m", "persistentvolumeclaim/data-store-0")
		d.inSystem("delete", "pod", "store-0")
	})
	d.inSystem("delete", "persistentvolumeclaim", "data-store-0")
	d.inSystem("scale", "statefulset/store", "--replicas=1")
	d.inSystem("wait", "--for=create", "persistentvolumeclaim/data-store-0")

	d.write("tiny.js", says("tiny"))
	d.stoke(0, "inline", "deploy", "tiny.js")
	d.writeApp("small", 200<<10)
	d.stoke(0, "The code goes in a ConfigMap", "deploy", "small")
	d.awaitAnswer("small", "small")
	d.writeApp("large", 2<<20)
	d.stoke(1, "the cluster has no default StorageClass; ask the cluster's administrator to see to that, or push the code to a --registry", "deploy", "large")
}

func TestCodeWakesWithItsOriginGone(t *testing.T) {
	t.Parallel()
	s, origin := sandbox.New(t), newOrigin(sandbox.New(t))
	s.Deploy(origin.access("access", originPassword), build.Environment(v1.RuntimeNode, 1))
	code := fstest.MapFS{"index.js": {Data: []byte(says("hello")), Mode: 0o644}}
	var functions []*v1.Function
	for i, source := range []v1.Source{origin.file("/code.zip", zipOf(s, code), "access"), origin.image(tarGzOf(s, code), "", "access")} {
		fn := build.Function(string(codeExecutors[i]), v1.RuntimeNode, source)
		fn.Spec.Executor, fn.Spec.Scaling.IdleTimeout = codeExecutors[i], "1s"
		s.Deploy(fn)
		functions = append(functions, fn)
	}
	origin.MustKubectl("delete", "deployment", "origin")
	origin.AwaitPods("", 0)
	for _, fn := range functions {
		request := s.Route(fn)
		s.AwaitPods(cluster.OfFunction(fn.Name), 0)
		s.Expect(request, call.OK("hello"))
	}
}

func tarGzOf(s *sandbox.Sandbox, files fs.FS) []byte {
	var packed bytes.Buffer
	compressed := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressed)
	s.Must(errors.Join(archive.AddFS(files), archive.Close(), compressed.Close()))
	return packed.Bytes()
}
