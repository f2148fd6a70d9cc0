package webhook

import (
	"strings"
	"sync"

	"golang.org/x/time/rate"
	"k8s.io/utils/lru"
)

const (
	// A command takes one ticket, so these leave room for many scripts that run as one user.
	ticketsPerSecond = 20
	ticketBurst      = 200

	// maxLimitedUsers bounds the memory. The user who asked longest ago is forgotten, and starts again with a full bucket.
	maxLimitedUsers = 4096
)

// userLimits has a token bucket for each user, so that one cannot use up the requests that everyone's tickets need.
type userLimits struct {
	perSecond rate.Limit

	mu     sync.Mutex
	byUser *lru.Cache
}

func newUserLimits(perSecond rate.Limit) *userLimits {
	return &userLimits{perSecond: perSecond, byUser: lru.New(maxLimitedUsers)}
}

func (l *userLimits) allow(user string) bool {
	// A tenant can create any number of service accounts, so those of a namespace share a bucket.
	if strings.HasPrefix(user, "system:serviceaccount:") {
		user = user[:strings.LastIndex(user, ":")]
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	bucket, ok := l.byUser.Get(user)
	if !ok {
		bucket = rate.NewLimiter(l.perSecond, ticketBurst)
		l.byUser.Add(user, bucket)
	}
	return bucket.(*rate.Limiter).Allow()
}
