package executor

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"stoke.dev/stoke/pkg/apis/stoke"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/pod/claim"
)

const sourceVolumeName = "stoke-source"

// supplyCode lets the init container of a pod that loads itself get the code. It returns the volumes for
// that, and any ConfigMap that they need.
func supplyCode(in *input, install *corev1.Container) (code *corev1.ConfigMap, _ []corev1.Volume, _ error) {
	spec := &in.revision.Spec
	volume := func(dir string, source corev1.VolumeSource) []corev1.Volume {
		install.VolumeMounts = append(install.VolumeMounts, corev1.VolumeMount{Name: sourceVolumeName, MountPath: dir, ReadOnly: true})
		return []corev1.Volume{{Name: sourceVolumeName, VolumeSource: source}}
	}
	// Only a handler in a folder bears on how an archive is laid out.
	if (spec.Source.Archive != nil || spec.Source.ConfigMap != nil) && strings.Contains(spec.Handler, "/") {
		install.Args = append(install.Args, spec.Handler)
	}

	download := downloadSetting(in)
	if download == nil {
		code, source := makeCode(in)
		return code, volume(claim.SourceDir, corev1.VolumeSource{ConfigMap: source}), nil
	}
	variable, err := makeSetting(claim.DownloadEnv, download)
	install.Env = append(install.Env, variable)
	if download.Secret == "" {
		return nil, nil, err
	}
	return nil, volume(claim.CredentialsDir, corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: download.Secret}}), err
}

// makeCode returns a revision's code as a ConfigMap, and its volume. A key cannot have a slash, so the
// files are numbered, and the volume names them.
func makeCode(in *input) (*corev1.ConfigMap, *corev1.ConfigMapVolumeSource) {
	code := &corev1.ConfigMap{ObjectMeta: makeMeta(in.function, in.revision.Name, labels.RoleCode), Immutable: new(true), BinaryData: map[string][]byte{}}
	code.Labels[stoke.RevisionLabelKey] = in.revision.Name
	source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: code.Name}}
	for i, name := range slices.Sorted(maps.Keys(in.revision.Code)) {
		code.BinaryData[strconv.Itoa(i)] = in.revision.Code[name]
		source.Items = append(source.Items, corev1.KeyToPath{Key: strconv.Itoa(i), Path: name})
	}
	return code, source
}

// makeSetting gives the agent a value as JSON, which the kubelet must not expand.
func makeSetting(name string, value any) (corev1.EnvVar, error) {
	encoded, err := json.Marshal(value)
	return corev1.EnvVar{Name: name, Value: strings.ReplaceAll(string(encoded), "$", "$$")}, err
}
