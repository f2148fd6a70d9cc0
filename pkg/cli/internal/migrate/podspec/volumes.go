package podspec

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/migrate/input"
)

func addVolumes(settings *v1.PodSettings, pod *input.Field, containers []*input.Field) {
	refused := sets.New[string]()
	for _, field := range pod.Get("volumes").Items() {
		volume := input.Decode[v1.Volume](field)
		if volume == (v1.Volume{Name: volume.Name}) {
			if len(field.Entries()) > 1 && !slices.ContainsFunc(field.Entries(), isEmptyDir) {
				field.Lose("Stoke has no volume of this type, so it is not mounted; use a persistentVolumeClaim, an emptyDir or a csi volume")
				refused.Insert(volume.Name)
				continue
			}
			// Kubernetes defaults a volume with no source to an emptyDir.
			volume.EmptyDir = &corev1.EmptyDirVolumeSource{}
		}
		settings.Volumes = append(settings.Volumes, volume)
	}
	for _, container := range containers {
		for _, field := range container.Get("volumeMounts").Items() {
			if mount := input.Decode[corev1.VolumeMount](field); !refused.Has(mount.Name) {
				settings.VolumeMounts = append(settings.VolumeMounts, mount)
			}
		}
	}
}

func isEmptyDir(entry *input.Field) bool { return strings.EqualFold(entry.Key(), "emptyDir") }

// liftMounts converts volumes that are mounted below /secrets or /configs into the Function's secrets and configMaps, if
// they are plain mounts of a Secret or ConfigMap. Stoke does not allow a pod's own volumes in those folders.
func liftMounts(spec *v1.FunctionSpec) {
	lifted := sets.New[string]()
	spec.Pod.VolumeMounts = slices.DeleteFunc(spec.Pod.VolumeMounts, func(mount corev1.VolumeMount) bool {
		dir := path.Clean(mount.MountPath) + "/"
		i := slices.IndexFunc(spec.Pod.Volumes, func(v v1.Volume) bool { return v.Name == mount.Name })
		if i < 0 || mount.SubPath+mount.SubPathExpr != "" || !strings.HasPrefix(dir, stoke.SecretsDir+"/") && !strings.HasPrefix(dir, stoke.ConfigsDir+"/") {
			return false
		}
		switch secret, config := spec.Pod.Volumes[i].Secret, spec.Pod.Volumes[i].ConfigMap; {
		case secret != nil && isWhole(secret.Items, secret.DefaultMode):
			spec.Secrets = append(spec.Secrets, v1.Mount{Name: secret.SecretName, MountPath: mount.MountPath, Optional: ptr.Deref(secret.Optional, false)})
		case config != nil && isWhole(config.Items, config.DefaultMode):
			spec.ConfigMaps = append(spec.ConfigMaps, v1.Mount{Name: config.Name, MountPath: mount.MountPath, Optional: ptr.Deref(config.Optional, false)})
		default:
			return false
		}
		lifted.Insert(mount.Name)
		return true
	})
	for _, mount := range spec.Pod.VolumeMounts {
		lifted.Delete(mount.Name)
	}
	spec.Pod.Volumes = slices.DeleteFunc(spec.Pod.Volumes, func(v v1.Volume) bool { return lifted.Has(v.Name) })
}

func isWhole(items []corev1.KeyToPath, mode *int32) bool {
	return len(items) == 0 && (mode == nil || *mode == corev1.SecretVolumeSourceDefaultMode)
}
