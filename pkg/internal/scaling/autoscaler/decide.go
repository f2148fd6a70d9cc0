package autoscaler

import (
	"slices"
	"time"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// observation is what is known of a service at one moment.
type observation struct {
	requests int32
	pods     int32

	// proving says that new code has just loaded. Its pods are kept for as long as if they had served a call.
	proving bool

	// partial says that some demand may be unknown, as when a gateway is not reporting, so there may be more requests.
	partial bool
}

// history is what the autoscaler remembers of a service.
type history struct {
	// peaks are the numbers of pods that were needed within the scale-down window. An entry is dropped once a later need is
	// at least as large, so the first entry is both the largest and the oldest.
	peaks    []peak
	lastBusy time.Time

	// demanded is the most pods that requests have ever needed.
	demanded int32
}

type peak struct {
	pods int32
	at   time.Time
}

// newHistory returns the history of a service whose past is unknown. It assumes that the existing pods
// were needed until now.
func newHistory(pods int32, now time.Time) history {
	return history{peaks: []peak{{pods, now}}, lastBusy: now, demanded: pods}
}

// decision is how many pods a service should have.
type decision struct {
	pods int32

	// validFor is how soon the decision may drop to fewer pods merely because time has passed, or 0 if it cannot.
	validFor time.Duration
}

// decide scales up at once to the number of pods that the requests need. It scales down only as far as the peak of the
// scale-down window, and to zero only after the idle timeout. The history can keep existing pods, but never starts new ones.
func decide(limits *v1.Limits, h history, obs observation, now time.Time) (decision, history) {
	need := min((obs.requests+limits.TargetRequestsPerPod-1)/limits.TargetRequestsPerPod, limits.MaxPods)
	h.demanded = max(h.demanded, need)
	busy := need
	if obs.proving {
		busy = max(busy, 1, limits.InitialPods)
	}
	if obs.partial {
		busy = max(busy, obs.pods)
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
	floor := max(limits.MinPods, min(limits.RetainPods, h.demanded, obs.pods))
	d := decision{pods: min(max(need, floor, min(recent, obs.pods)), limits.MaxPods)}
	if d.pods > floor {
		d.validFor = validFor
	}
	return d, h
}
