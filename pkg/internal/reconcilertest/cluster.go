package reconcilertest

import (
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	clientgotesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/record"
	kubeclient "knative.dev/pkg/client/injection/kube/client/fake"
	"knative.dev/pkg/controller"
	"knative.dev/pkg/injection"
	dynamicclient "knative.dev/pkg/injection/clients/dynamicclient/fake"

	"stoke.dev/stoke/pkg/apis/stoke"
	stokeclient "stoke.dev/stoke/pkg/client/injection/client/fake"
	"stoke.dev/stoke/pkg/internal/testutil"
)

// Cluster is a World in which several controllers work together. What one writes reaches the caches of all before the
// next pass. It also plays the parts of the kubelet and of Kubernetes' Deployment controller.
type Cluster struct {
	*World
	reconcilers []controller.Reconciler

	// Invariant, if set, is checked after every pass.
	Invariant func()
}

// NewCluster makes the controllers, each of which leads every key. They run only within Await.
func NewCluster(t *testing.T, objects Objects, constructors ...injection.ControllerConstructor) *Cluster {
	c := &Cluster{World: newWorld(t, objects)}
	// A recorder with no channel drops its events, whereas the World's would fill up and block.
	c.Ctx = controller.WithEventRecorder(c.Ctx, &record.FakeRecorder{})
	for _, client := range []*clientgotesting.Fake{&kubeclient.Get(c.Ctx).Fake, &stokeclient.Get(c.Ctx).Fake} {
		client.PrependReactor("create", "*", func(action clientgotesting.Action) (bool, runtime.Object, error) {
			created := action.(clientgotesting.CreateAction).GetObject().(metav1.Object)
			created.SetUID(uuid.NewUUID())
			created.SetGeneration(1)
			return false, nil, nil
		})
	}
	dynamicclient.Get(c.Ctx).PrependReactor("patch", "deployments", c.scaleDeployment)
	for _, newController := range constructors {
		c.lead(Controller(newController)(c.World))
		c.reconcilers = append(c.reconcilers, c.Reconciler)
	}
	return c
}

// Await has every controller reconcile each of the keys, over and over, until the condition holds.
func (c *Cluster) Await(what string, keys []string, holds func() bool) {
	c.Helper()
	if err := wait.PollUntilContextTimeout(c.Ctx, time.Millisecond, wait.ForeverTestTimeout, true, func(context.Context) (bool, error) {
		for _, r := range c.reconcilers {
			for _, key := range keys {
				c.runPods()
				c.syncCaches()
				if c.Invariant != nil {
					c.Invariant()
				}
				_ = r.Reconcile(c.Ctx, key) // The next round is the retry, as a work queue's would be.
			}
		}
		c.syncCaches()
		return holds(), nil
	}); err != nil {
		c.Fatal("Gave up waiting until", what)
	}
}

// Pods returns the pods of the fixtures' namespace, as the API server has them.
func (c *Cluster) Pods() []corev1.Pod {
	return testutil.Must(kubeclient.Get(c.Ctx).CoreV1().Pods(Namespace.Name).List(c.Ctx, metav1.ListOptions{})).Items
}

func (c *Cluster) syncCaches() {
	ns, all := Namespace.Name, metav1.ListOptions{}
	kube, stoke := kubeclient.Get(c.Ctx), stokeclient.Get(c.Ctx).StokeV1()
	for _, list := range []runtime.Object{
		testutil.Must(stoke.Functions(ns).List(c.Ctx, all)),
		testutil.Must(stoke.Environments(ns).List(c.Ctx, all)),
		testutil.Must(stoke.ServerlessServices(ns).List(c.Ctx, all)),
		testutil.Must(kube.AppsV1().ControllerRevisions(ns).List(c.Ctx, all)),
		testutil.Must(kube.AppsV1().Deployments(ns).List(c.Ctx, all)),
		testutil.Must(kube.CoreV1().ConfigMaps(ns).List(c.Ctx, all)),
		testutil.Must(kube.CoreV1().Services(ns).List(c.Ctx, all)),
		testutil.Must(kube.CoreV1().Pods(ns).List(c.Ctx, all)),
	} {
		stored := testutil.Must(meta.ExtractList(list))
		itemType := reflect.PointerTo(reflect.ValueOf(list).Elem().FieldByName("Items").Type().Elem())
		store := c.informers[itemType].GetStore()
		for _, cached := range store.List() {
			if !slices.ContainsFunc(stored, func(obj runtime.Object) bool { return obj.(Object).GetUID() == cached.(Object).GetUID() }) {
				c.Uncache(cached.(Object))
			}
		}
		for _, obj := range stored {
			if cached, _, _ := store.Get(obj); !equality.Semantic.DeepEqual(cached, obj) {
				c.Cache(obj)
			}
		}
	}
}

func (c *Cluster) scaleDeployment(action clientgotesting.Action) (bool, runtime.Object, error) {
	patch, deployments := action.(clientgotesting.PatchAction), kubeclient.Get(c.Ctx).AppsV1().Deployments(Namespace.Name)
	deployment, err := deployments.Get(c.Ctx, patch.GetName(), metav1.GetOptions{})
	if err == nil {
		err = json.Unmarshal(patch.GetPatch(), deployment)
	}
	if err == nil {
		_, err = deployments.Update(c.Ctx, deployment, metav1.UpdateOptions{})
	}
	return true, nil, err
}

// runPods starts each new warm pod, and gives each Deployment its pods.
func (c *Cluster) runPods() {
	kube := kubeclient.Get(c.Ctx)
	pods, deployments := kube.CoreV1().Pods(Namespace.Name), testutil.Must(kube.AppsV1().Deployments(Namespace.Name).List(c.Ctx, metav1.ListOptions{})).Items
	for _, pod := range c.Pods() {
		isOrphan := metav1.GetControllerOf(&pod).Kind == "Deployment" &&
			!slices.ContainsFunc(deployments, func(d appsv1.Deployment) bool { return metav1.IsControlledBy(&pod, &d) })
		switch {
		case isOrphan:
			c.check(pods.Delete(c.Ctx, pod.Name, metav1.DeleteOptions{}))
		case reflect.ValueOf(pod.Status).IsZero():
			testutil.Must(pods.UpdateStatus(c.Ctx, With(&pod, Running), metav1.UpdateOptions{}))
		}
	}
	for _, deployment := range deployments {
		c.rollOut(&deployment)
	}
}

// rollOut keeps a Deployment's old pods for as long as those of its template do not start.
func (c *Cluster) rollOut(deployment *appsv1.Deployment) {
	kube, template := kubeclient.Get(c.Ctx), deployment.Spec.Template
	pods, replicas := kube.CoreV1().Pods(Namespace.Name), *deployment.Spec.Replicas
	code := testutil.Must(kube.CoreV1().ConfigMaps(Namespace.Name).Get(c.Ctx, template.Labels[stoke.RevisionLabelKey], metav1.GetOptions{}))
	isBroken := slices.ContainsFunc(slices.Collect(maps.Values(code.BinaryData)), func(text []byte) bool { return string(text) == BrokenCode })

	var current, ready int32
	for _, pod := range c.Pods() {
		isCurrent := pod.Labels[stoke.VersionLabelKey] == template.Labels[stoke.VersionLabelKey]
		switch {
		case !metav1.IsControlledBy(&pod, deployment):
		case isCurrent && current < replicas:
			current++
		case !isCurrent && isBroken && ready < replicas:
			ready++
		default:
			c.check(pods.Delete(c.Ctx, pod.Name, metav1.DeleteOptions{}))
		}
	}
	for ; current < replicas; current++ {
		pod := With(&corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, Running)
		pod.Name, pod.CreationTimestamp = string(uuid.NewUUID()), metav1.Now()
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(deployment, appsv1.SchemeGroupVersion.WithKind("Deployment"))}
		if isBroken {
			Crashed("SyntaxError")(pod)
			pod.Status.ContainerStatuses[0].State.Terminated.FinishedAt = metav1.Now()
		}
		testutil.Must(pods.Create(c.Ctx, pod, metav1.CreateOptions{}))
	}
	if !isBroken {
		ready = current
	}
	deployment.Status.ReadyReplicas = ready
	testutil.Must(kube.AppsV1().Deployments(Namespace.Name).UpdateStatus(c.Ctx, deployment, metav1.UpdateOptions{}))
}
