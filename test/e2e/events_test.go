//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/broker"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/cluster"
)

// listenerCode logs each event, since its pod does not outlast one. The body says how to answer.
const listenerCode = `export default async (req, res) => {
	let body = "";
	for await (const chunk of req) body += chunk;
	const object = req.headers["x-kubernetes-event-type"] && JSON.parse(body), attempt = req.headers["x-stoke-attempt"];
	console.log(object ? [req.headers["ce-type"], object.metadata.name, object.data?.state ?? "-"].join(" ") : [req.headers["ce-type"], body, attempt].join(" "));
	if (body.startsWith("slow")) await new Promise(resolve => setTimeout(resolve, 300));
	res.writeHead(body == "flaky" && attempt == 1 ? 500 : body == "bad" && !req.headers["x-stoke-call-id"] ? 400 : 200).end();
};`

func TestEvents(t *testing.T) {
	t.Parallel()
	runDevelopers(t, map[string]func(*developer){"Brokers": (*developer).consumesBrokers, "Watch": (*developer).watchesObjects})
}

func (d *developer) awaitAsleep(function string) { d.AwaitPods(cluster.OfFunction(function), 0) }

func (d *developer) consumesBrokers() {
	ctx := d.t.Context()
	nats, err := broker.StartNATS(ctx, d.Cluster, d.Namespace)
	d.Must(err)
	defer nats.Close()
	kafka, err := broker.StartKafka(ctx, d.Cluster, d.Namespace)
	d.Must(err)
	defer kafka.Close()
	d.Must(nats.Publish(ctx, "orders"))
	secret := &corev1.Secret{ObjectMeta: d.Named("nats")}
	d.Update(secret, func() { secret.Data["password"] = []byte("a-wrong-guess") })
	d.Create(build.Environment(v1.RuntimeNode, 1))
	d.write("shop.mjs", listenerCode)

	d.stoke(1, "refuses the username and password", "deploy", "shop.mjs", "--idle-timeout", "1s",
		"--on", "nats://"+nats.Address+"/orders.>?secret=nats", "--on", "kafka://"+kafka.Address+"/payments")
	orders, payments := &v1.EventTrigger{ObjectMeta: d.Named("shop-orders")}, &v1.EventTrigger{ObjectMeta: d.Named("shop-payments")}
	d.AwaitFailure(payments, v1.ReasonTopicMissing, `"payments" does not exist`)
	consumer := d.AwaitPods(cluster.Consumers, 1)[0]
	if all := d.MustKubectl("get", "stevent", "--output", "yaml") + d.MustKubectl("logs", consumer.Name); strings.Contains(all, "a-wrong-guess") {
		d.t.Errorf("The password is in a status or the log:\n%s", all)
	}
	d.Update(secret, func() { secret.Data["password"] = []byte(broker.Password + "\n") })
	d.Update(orders, func() { orders.Spec.Retry.Backoff = "3s" })
	d.Must(kafka.Publish(ctx, "payments"))
	d.AwaitReady(orders)
	d.AwaitReady(payments)

	d.awaitAsleep("shop")
	d.Must(kafka.Publish(ctx, "payments", broker.Message{Key: "k", Body: "paid"}))
	want := []string{"dev.stoke.kafka.message paid 1"}
	d.awaitLines(want, "shop")

	// The pause between these attempts is longer than the function stays awake.
	d.awaitAsleep("shop")
	d.Must(nats.Publish(ctx, "orders", broker.Message{Key: "k", Body: "flaky"}, broker.Message{Key: "k", Body: "bad"}))
	want = append(want, "dev.stoke.nats.message flaky 1", "dev.stoke.nats.message flaky 2", "dev.stoke.nats.message bad 1")
	d.awaitLines(want, "shop")
	d.AwaitState(orders, true, func() any { return orders.Status.LastDeadLetter != nil && ptr.Deref(orders.Status.Lag, 1) == 0 })
	if row := d.MustKubectl("get", "stevent", orders.Name, "--no-headers"); !regexp.MustCompile(`nats:orders\.> +shop +0 +\d+\w+ +True`).MatchString(row) {
		d.t.Errorf("kubectl get printed %q", row)
	}
	d.stoke(0, "last dead letter", "describe", "shop")
	id := strings.Fields(strings.Split(d.stoke(0, "400 Bad Request", "calls", "list", "shop", "--state", "failed"), "\n")[1])[0]
	d.stoke(0, "shop-orders", "calls", "get", "shop", id)
	d.stoke(0, "", "calls", "retry", "shop", id)
	d.awaitLines(append(want, "dev.stoke.nats.message bad 2"), "shop")

	// A typo takes no working trigger away.
	d.stoke(1, `"paymnets" does not exist`, "deploy", "shop.mjs", "--on", "kafka://"+kafka.Address+"/paymnets")
	d.AwaitReady(payments)

	// This trigger's function comes late. The consumer's pod is then replaced while it works through the backlog.
	var backlog []broker.Message
	want = nil
	for n := range 12 {
		backlog, want = append(backlog, broker.Message{Key: "k", Body: fmt.Sprint("slow", n)}), append(want, fmt.Sprintf("dev.stoke.kafka.message slow%d 1", n))
	}
	d.Must(kafka.Publish(ctx, "backlog", backlog...))
	early := build.EventTrigger("early", "late", kafka.Source("backlog", v1.StartEarliest))
	d.Create(early)
	d.AwaitFailure(early, v1.ReasonTargetMissing, "events wait in the source")
	d.AwaitState(early, int64(len(backlog)), func() any { return ptr.Deref(early.Status.Lag, 0) })
	if now := d.AwaitPods(cluster.Consumers, 1)[0]; now.UID != consumer.UID || now.Status.ContainerStatuses[0].RestartCount > 0 {
		d.t.Error("A change of a trigger or a Secret has restarted the consumer")
	}
	late := build.Node("late", listenerCode)
	late.Spec.Scaling.MinPods = 1
	d.Create(late)
	d.AwaitReady(early)
	d.Delete(&consumer)
	d.awaitLines(want, "late")

	d.stoke(0, "", "delete", "shop")
	d.Delete(early)
	d.AwaitGone(&appsv1.Deployment{ObjectMeta: d.Named("stoke-consumer")})
}

func (d *developer) watchesObjects() {
	fn := build.Cold(build.Node("listener", listenerCode))
	fn.Spec.Scaling.IdleTimeout = "1s"
	watch := build.EventTrigger("watch", fn.Name, v1.EventSource{Kubernetes: &v1.KubernetesSource{
		Kind: "configmap", Selector: metav1.LabelSelector{MatchLabels: map[string]string{"watched": "yes"}},
	}})
	watch.Spec.MaxInFlight = new(int32(1))
	d.Deploy(build.Environment(v1.RuntimeNode, 1), fn)
	d.Create(watch)
	d.AwaitFailure(watch, v1.ReasonAccessDenied, `the service account "default" must be allowed`)

	d.MustKubectl("create", "serviceaccount", "watcher")
	d.MustKubectl("create", "role", "watcher", "--verb", "list,watch", "--resource", "configmaps")
	d.MustKubectl("create", "rolebinding", "watcher", "--role", "watcher", "--serviceaccount", d.Namespace+":watcher")
	d.Update(watch, func() { watch.Spec.ServiceAccountName = "watcher" })
	d.AwaitReady(watch)
	d.AwaitGone(&appsv1.Deployment{ObjectMeta: d.Named("stoke-consumer")})

	create := func(name string) *corev1.ConfigMap {
		object := build.ConfigMap(name, map[string]string{"state": "first"})
		object.Labels = map[string]string{"watched": "yes"}
		d.Create(object)
		return object
	}
	d.awaitAsleep(fn.Name)
	_, edited, deleted := create("unchanged"), create("edited"), create("deleted")
	want := []string{"dev.stoke.kubernetes.added unchanged first", "dev.stoke.kubernetes.added edited first", "dev.stoke.kubernetes.added deleted first"}
	d.awaitLines(want, fn.Name)

	// Nothing watches during these changes, and the next pod knows only what the store has.
	d.Update(watch, func() { watch.Spec.Suspend = true })
	d.AwaitReady(watch)
	d.Delete(&d.AwaitPods(cluster.Consumers, 1)[0])
	d.Update(edited, func() { edited.Data["state"] = "second" })
	d.Update(edited, func() { edited.Data["state"] = "third" })
	d.Delete(deleted)
	create("new")
	d.Update(watch, func() { watch.Spec.Suspend = false })
	d.awaitLogged("deleted deleted", fn.Name)
	d.Delete(edited)
	want = append(want, "dev.stoke.kubernetes.modified edited third", "dev.stoke.kubernetes.added new first", "dev.stoke.kubernetes.deleted deleted -",
		"dev.stoke.kubernetes.deleted edited third")
	d.Await("each last state", func() error {
		if diff := cmp.Diff(want, d.logs(fn.Name), cmpopts.SortSlices(strings.Compare)); diff != "" {
			return fmt.Errorf("(-want +got):\n%s", diff)
		}
		return nil
	})
}
