package autoscaler

import (
	"slices"
	"time"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// figures are what is known of a service at one moment.
type figures struct {
	requests int32
	pods     int32

	// proving says that new code has just loaded. Its pods stay as if they had been called.
	proving bool

	// partial says that some gateway is silent, so there may be more requests.
	partial bool
}

// history is what the scaler remembers of a service.
type history struct {
	// peaks are the needs within the scale-down window that no later one has matched: from the largest and oldest.
	peaks    []peak
	lastBusy time.Time

	// demanded is the most pods that requests have ever needed.
	demanded int32
}

type peak struct {
	pods int32
	at   time.Time
}

// newHistory knows nothing of the past, so it assumes that the pods were needed until now.
func newHistory(pods int32, now time.Time) history {
	return history{peaks: []peak{{pods, now}}, lastBusy: now, demanded: pods}
}

// decision is how many pods a service should have.
type decision struct {
	pods int32

	// validFor is how soon the passing of time alone may lower pods, or 0 if it cannot.
	validFor time.Duration
}

// decide rises at once to what the requests need. It falls to the peak of the scale-down window, and
// below one pod only after the idle timeout. The past only keeps pods; it never starts any.
func decide(limits *v1.Limits, h history, f figures, now time.Time) (decision, history) {
	need := min((f.requests+limits.TargetRequestsPerPod-1)/limits.TargetRequestsPerPod, limits.MaxPods)
	h.demanded = max(h.demanded, need)
	busy := need
	if f.proving {
		busy = max(busy, 1, limits.InitialPods)
	}
	if f.partial {
		busy = max(busy, f.pods)
	}

	h.peaks = slices.DeleteFunc(slices.Clone(h.peaks), func(p peak) bool {
		return p.pods <= busy || now.Sub(p.at) >= limits.ScaleDownWindow.Duration
	})
	if busy > 0 {
		h.peaks, h.lastBusy = append(h.peaks, peak{busy, now}), now
	}

	var recent int32
	var validFor time.Duration
	if len(h.peaks) > 0 {
		recent, validFor = h.peaks[0].pods, h.peaks[0].at.Add(limits.ScaleDownWindow.Duration).Sub(now)
	} else if untilIdle := h.lastBusy.Add(limits.IdleTimeout.Duration).Sub(now); untilIdle > 0 {
		recent, validFor = 1, untilIdle
	}
	floor := max(limits.MinPods, min(limits.RetainPods, h.demanded, f.pods))
	d := decision{pods: min(max(need, floor, min(recent, f.pods)), limits.MaxPods)}
	if d.pods > floor {
		d.validFor = validFor
	}
	return d, h
}
