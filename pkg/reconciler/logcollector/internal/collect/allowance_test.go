package collect

import (
	"context"
	"testing"
	"time"

	"stoke.dev/stoke/pkg/internal/testutil"
)

func podsOfOneFunction(count int) (pods []*allowance) {
	limits := DefaultLimits
	function, namespace := limits.FunctionBytes.budget(), limits.NamespaceBytes.budget()
	for range count {
		pods = append(pods, &allowance{
			pod: limits.PodBytes.budget(), function: function, namespace: namespace, alone: writeLimiter{limiter: limits.FunctionBytes.limiter()},
		})
	}
	return pods
}

func TestAFloodIsJudgedByTheLinesTimes(t *testing.T) {
	past, future := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	for name, test := range map[string]struct {
		starts    []time.Time
		perSecond []int
		wantErr   string
	}{
		"backlogs within the rate":         {[]time.Time{past, past.Add(5 * time.Second), past.Add(time.Minute)}, []int{80 << 10, 80 << 10, 80 << 10}, ""},
		"pods that pass it only together":  {[]time.Time{past, past.Add(time.Second)}, []int{200 << 10, 200 << 10}, "the function wrote more"},
		"a flood that lags behind another": {[]time.Time{past.Add(time.Minute), past}, []int{10 << 10, 400 << 10}, "the function wrote more"},
		"times in the future":              {[]time.Time{future}, []int{200 << 10}, "the function wrote more"},
	} {
		t.Run(name, func(t *testing.T) {
			var err error
			pods := podsOfOneFunction(len(test.starts))
			for n := 0; n < 1000*len(pods) && err == nil; n++ {
				pod, second := n%len(pods), time.Duration(n/len(pods))*time.Second
				err = pods[pod].charge(test.starts[pod].Add(second), test.perSecond[pod])
			}
			testutil.CheckError(t, err, test.wantErr)
		})
	}
}

func TestABacklogWaitsForTheSharedRate(t *testing.T) {
	pods := podsOfOneFunction(2)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	testutil.CheckError(t, pods[0].wait(ctx, 16<<20), "")
	testutil.CheckError(t, pods[1].wait(ctx, 16<<20), "deadline")
	testutil.CheckError(t, pods[1].wait(ctx, 1<<10), "")
}
