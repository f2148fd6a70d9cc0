package pool

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/kmeta"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/function/track"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/pod/claim"
)

// makeHandover returns the merge patch that moves a claimed pod from its Environment to its Function.
func makeHandover(pod *corev1.Pod, state claim.State) ([]byte, error) {
	holder := state.Holder
	owner := &v1.Function{ObjectMeta: metav1.ObjectMeta{Name: holder.Function, UID: types.UID(holder.FunctionUID)}}
	metadata := map[string]any{
		// With the UID in the patch, the API server refuses it if another pod has since taken this pod's name.
		"uid":             pod.UID,
		"ownerReferences": []*metav1.OwnerReference{kmeta.NewControllerRef(owner)},
		"labels": map[string]any{
			stoke.EnvironmentLabelKey: nil,
			stoke.FunctionLabelKey:    holder.Function,
			stoke.RevisionLabelKey:    holder.Revision,
			stoke.VersionLabelKey:     holder.Version,
			labels.FunctionUIDKey:     track.ID(owner.UID, holder.IsCandidate),
			labels.RoleKey:            roleOf(state),
		},
	}
	if state.Failure != nil {
		failure, err := json.Marshal(state.Failure)
		if err != nil {
			return nil, err
		}
		metadata["annotations"] = map[string]string{labels.FailureKey: string(failure)}
	}
	return json.Marshal(map[string]any{"metadata": metadata})
}

func roleOf(state claim.State) string {
	switch {
	case state.Holder == nil:
		return labels.RoleWarm
	case state.Loading:
		return labels.RoleLoading
	case state.Failure != nil:
		return labels.RoleFailed
	default:
		return labels.RoleServing
	}
}
