package pace

import "time"

// Sooner returns the shorter of two delays until a next pass. One that is not positive means never, as does the result 0.
func Sooner(a, b time.Duration) time.Duration {
	if a > 0 && b > 0 {
		return min(a, b)
	}
	return max(a, b, 0)
}
