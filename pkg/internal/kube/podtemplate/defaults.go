package podtemplate

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// SetServerDefaults fills in the defaults that the API server would. The stored template can then be compared with the
// wanted one as a whole, so any outside edit is reverted. A default that is missing here only causes an update that
// changes nothing.
func SetServerDefaults(spec *corev1.PodSpec) {
	spec.RestartPolicy = corev1.RestartPolicyAlways
	spec.DNSPolicy = corev1.DNSClusterFirst
	spec.SchedulerName = corev1.DefaultSchedulerName
	spec.DeprecatedServiceAccount = spec.ServiceAccountName
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			setContainerDefaults(&containers[i])
		}
	}
	mode := new(corev1.SecretVolumeSourceDefaultMode)
	for _, v := range spec.Volumes {
		switch {
		case v.Secret != nil:
			v.Secret.DefaultMode = cmp.Or(v.Secret.DefaultMode, mode)
		case v.ConfigMap != nil:
			v.ConfigMap.DefaultMode = cmp.Or(v.ConfigMap.DefaultMode, mode)
		case v.Projected != nil:
			v.Projected.DefaultMode = cmp.Or(v.Projected.DefaultMode, mode)
			for _, source := range v.Projected.Sources {
				if token := source.ServiceAccountToken; token != nil {
					token.ExpirationSeconds = cmp.Or(token.ExpirationSeconds, new(int64(3600)))
				} else if source.DownwardAPI != nil {
					setFileDefaults(source.DownwardAPI.Items)
				}
			}
		case v.DownwardAPI != nil:
			v.DownwardAPI.DefaultMode = cmp.Or(v.DownwardAPI.DefaultMode, mode)
			setFileDefaults(v.DownwardAPI.Items)
		}
	}
}

func setFileDefaults(files []corev1.DownwardAPIVolumeFile) {
	for _, file := range files {
		if file.FieldRef != nil {
			file.FieldRef.APIVersion = "v1"
		}
	}
}

func setContainerDefaults(c *corev1.Container) {
	c.TerminationMessagePath = corev1.TerminationMessagePathDefault
	c.ImagePullPolicy = corev1.PullIfNotPresent
	if name := c.Image[strings.LastIndexByte(c.Image, '/')+1:]; !strings.Contains(name, ":") || strings.HasSuffix(name, ":latest") {
		c.ImagePullPolicy = corev1.PullAlways
	}
	for i := range c.Ports {
		c.Ports[i].Protocol = corev1.ProtocolTCP
	}
	for _, env := range c.Env {
		if env.ValueFrom != nil && env.ValueFrom.FieldRef != nil {
			env.ValueFrom.FieldRef.APIVersion = "v1"
		}
	}
	if c.Lifecycle != nil {
		setHTTPDefaults(c.Lifecycle.PreStop.HTTPGet)
	}
	for _, p := range []*corev1.Probe{c.ReadinessProbe, c.LivenessProbe, c.StartupProbe} {
		if p == nil {
			continue
		}
		p.TimeoutSeconds, p.PeriodSeconds = cmp.Or(p.TimeoutSeconds, 1), cmp.Or(p.PeriodSeconds, 10)
		p.SuccessThreshold, p.FailureThreshold = cmp.Or(p.SuccessThreshold, 1), cmp.Or(p.FailureThreshold, 3)
		setHTTPDefaults(p.HTTPGet)
		if p.GRPC != nil {
			p.GRPC.Service = cmp.Or(p.GRPC.Service, new(""))
		}
	}
}

func setHTTPDefaults(get *corev1.HTTPGetAction) {
	if get != nil {
		get.Path, get.Scheme = cmp.Or(get.Path, "/"), cmp.Or(get.Scheme, corev1.URISchemeHTTP)
	}
}
