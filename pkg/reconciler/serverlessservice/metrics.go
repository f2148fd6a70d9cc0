package serverlessservice

import (
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/telemetry"
)

var readyPodCount = telemetry.PodCount[*v1.ServerlessService]{
	Name:        "stoke.service.pod.ready",
	Description: "Pods that take requests. A service that is asleep has no series.",
	Kind:        telemetry.Service,
	Of:          func(sks *v1.ServerlessService) (int32, bool) { return sks.Status.Pods, sks.Status.Pods > 0 },
}
