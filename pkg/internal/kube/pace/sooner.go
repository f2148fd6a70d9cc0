package pace

import "time"

// Sooner returns the shorter of two delays until the next pass. A delay that is not positive means that no pass is needed,
// and Sooner returns 0 if neither is positive.
func Sooner(a, b time.Duration) time.Duration {
	if a > 0 && b > 0 {
		return min(a, b)
	}
	return max(a, b, 0)
}
