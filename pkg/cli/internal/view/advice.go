package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/internal/version"
)

// kubeletConfigError is the kubelet's own reason, which Stoke passes on.
const kubeletConfigError = "CreateContainerConfigError"

// serviceNotReady is a Function's reason until its ServerlessService has been reconciled.
const serviceNotReady = "ServerlessServiceNotReady"

const checkController = `if this lasts, see whether the controller runs with "kubectl get pods -n ` + kube.SystemNamespace + `"`

// adviceByReason has the next step for a reason of Ready whose message does not give one.
// {name} stands for what is missing.
var adviceByReason = map[string]string{
	kube.ReasonUnobserved:         checkController,
	serviceNotReady:               "wait a moment; " + checkController,
	v1.ReasonLoadFailed:           `mend the code and deploy again; "stoke run" tries it on this machine`,
	v1.ReasonCrashed:              "mend what the log below shows, and deploy again",
	v1.ReasonStartTimeout:         "have the code listen on $PORT at 0.0.0.0 and finish loading, or raise --start-timeout",
	v1.ReasonImagePullFailed:      "check the image's name, and for a private one its pull secret",
	kubeletConfigError:            "if the image runs as root, deploy with --run-as-user",
	v1.ReasonSecretMissing:        `make it with "kubectl create secret generic {name} --from-literal=KEY=VALUE"; the function follows by itself`,
	v1.ReasonConfigMapMissing:     `make it with "kubectl create configmap {name} --from-file=FILE", or deploy again if it held the code`,
	v1.ReasonKeyMissing:           "add the key; the function follows by itself",
	v1.ReasonEnvironmentMissing:   `"stoke deploy" makes the Environment`,
	v1.ReasonNameTaken:            "delete the other object, or deploy under another --name",
	v1.ReasonNamespaceNotAllowed:  "use another namespace, or have this one added to config-namespaces",
	corev1.PodReasonUnschedulable: "add a node, or ask for less in the Environment's resources",
}

func (r *Report) nextStep() string {
	fn := r.Function
	ready, failure := kube.Ready(fn), fn.Status.LastFailure
	advice := strings.ReplaceAll(adviceByReason[ready.Reason], "{name}", version.MissingName(ready.Message))
	switch {
	case ready.IsFalse() && fn.Status.ServingRevision != "" && fn.Status.ServingRevision != fn.Status.LatestRevision:
		return fmt.Sprintf(`%s; or go back with "stoke rollback %s"`, cmp.Or(advice, "mend that"), fn.Name)
	case !ready.IsTrue():
		return advice
	case slices.ContainsFunc(r.Routes, func(route v1.HTTPTrigger) bool { return kube.Ready(&route).IsFalse() }):
		return "a route is not in force; deploy with another --route"
	case failure != nil && failure.Reason == v1.ReasonCrashed && failure.Revision == fn.Status.LatestRevision:
		return fmt.Sprintf(`this code has crashed before; watch it with "stoke logs -f %s"`, fn.Name)
	case len(r.Routes) == 0 && len(r.Schedules) == 0 && len(r.Unread) == 0:
		return fmt.Sprintf(`no route leads here; deploy with --route, or call it with "stoke invoke %s"`, fn.Name)
	default:
		return ""
	}
}
