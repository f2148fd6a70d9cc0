//go:build e2e

package e2e

import (
	"errors"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/sandbox"
)

// The test in this file counts the whole cluster's writes, so it must not call t.Parallel.

func TestDeploymentIsNotWrittenWhileNothingChanges(t *testing.T) {
	s := sandbox.New(t)
	s.Deploy(build.Environment(v1.RuntimeNode, 0), build.Secret("db", nil), build.ConfigMap("flags", nil))
	for _, executor := range ownPodExecutors {
		// The API server adds defaults to each of these settings, which must not look like damage.
		fn := build.Cold(&v1.Function{ObjectMeta: s.Named(string(executor))})
		runAppOn(s, fn, executor)
		name := &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}
		fn.Spec.Env = []corev1.EnvVar{{Name: "POD", ValueFrom: &corev1.EnvVarSource{FieldRef: name}}}
		fn.Spec.Secrets, fn.Spec.ConfigMaps = []v1.Mount{{Name: "db"}}, []v1.Mount{{Name: "flags"}}
		fn.Spec.Pod.ServiceAccountName = "default"
		fn.Spec.Pod.Volumes = []v1.Volume{
			{Name: "self", DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{{Path: "name", FieldRef: name}}}},
			{Name: "token", Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{
				{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token"}},
			}}},
		}
		if executor == v1.ExecutorContainer {
			fn.Spec.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(8080)}}}
			fn.Spec.LivenessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{GRPC: &corev1.GRPCAction{Port: 8080}}}
		}
		s.Deploy(fn)

		// Each edit is a pass of the reconciler, and none concerns the pods.
		before := deploymentUpdates(t, s)
		for depth := range int32(3) {
			s.Update(fn, func() { fn.Spec.Scaling.QueueDepth = new(depth + 1) })
			s.AwaitReady(fn)
		}
		if updates := deploymentUpdates(t, s) - before; updates != 0 {
			t.Errorf("The Deployment of the %s executor was written %v times", executor, updates)
		}

		s.Update(fn, func() { fn.Spec.Pod.Labels = map[string]string{"team": "boilers"} })
		s.Await("a real change to be counted", func() error {
			if deploymentUpdates(t, s) == before {
				return errors.New("no update")
			}
			return nil
		})
		s.Delete(fn)
		s.AwaitGone(&appsv1.Deployment{ObjectMeta: s.Named(fn.Name)})
	}
}

func deploymentUpdates(t *testing.T, s *sandbox.Sandbox) int {
	t.Helper()
	writes, err := s.Cluster.Writes(t.Context(), "PUT")
	s.Must(err)
	return writes["deployments"]
}
