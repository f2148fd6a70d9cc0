package canary

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/gateway/internal/call"
)

func TestWaitForAPodIsNotLatency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		trials := NewTrials()
		trials.SetTrigger(types.NamespacedName{Name: "route"}, &v1.HTTPTrigger{Status: v1.HTTPTriggerStatus{Canary: &v1.RouteCanary{StepKey: "step"}}})
		c := call.New(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil), nil)
		trials.Count(c, "step")
		c.Enter(call.Queued)
		time.Sleep(time.Hour)
		c.Enter(call.InPod)
		time.Sleep(time.Second)
		c.StartReply(&http.Response{StatusCode: http.StatusOK})

		succeeded := trials.Snapshot()[0].Succeeded
		if succeeded.Above(time.Second/2).Count() != 1 || succeeded.Above(2*time.Second).Count() != 0 {
			t.Errorf("The latencies are %v, want one of a second", succeeded)
		}
	})
}
