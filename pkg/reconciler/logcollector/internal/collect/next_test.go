package collect

import (
	"io"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestDecideNext(t *testing.T) {
	live, terminating, absent := State{IsRunning: true}, State{IsRunning: true, IsTerminating: true}, apierrors.NewBadRequest("no container")
	flood, hugeLine := floodError{}, floodError{overdraft: time.Minute}
	for name, test := range map[string]struct {
		read readResult
		want nextStep
	}{
		"an interruption":                {readResult{state: live, err: errInterrupted}, nextStep{}},
		"a full buffer":                  {readResult{state: live, err: noRoomError(7)}, nextStep{roomFor: 7}},
		"a flood":                        {readResult{state: live, err: flood}, nextStep{pause: 10 * time.Second}},
		"a huge line":                    {readResult{state: live, err: hugeLine}, nextStep{pause: time.Minute}},
		"a terminating pod's flood":      {readResult{state: terminating, err: flood}, nextStep{pause: time.Second}},
		"a terminating pod's huge line":  {readResult{state: terminating, err: hugeLine}, nextStep{pause: time.Minute}},
		"an exited container's flood":    {readResult{err: flood}, nextStep{readsTail: true}},
		"a flood in its last lines":      {readResult{err: flood, hasReadTail: true}, nextStep{pause: 10 * time.Second}},
		"a container that is missing":    {readResult{err: absent, failures: 2}, nextStep{pause: 3 * time.Second, isJittered: true, isRetry: true}},
		"a container that stays missing": {readResult{err: absent, failures: 3}, nextStep{pause: untilChange}},
		"many failures":                  {readResult{err: io.ErrUnexpectedEOF, failures: 99}, nextStep{pause: 10 * time.Second, isJittered: true, isRetry: true}},
		"the end of an exited container": {readResult{}, nextStep{pause: untilChange}},
		"the end of a stream":            {readResult{state: live, wasFollowed: true}, nextStep{pause: time.Second}},
		"a poll of a terminating pod":    {readResult{state: terminating}, nextStep{pause: time.Second}},
		"a poll":                         {readResult{state: live}, nextStep{pause: 10 * time.Second, isJittered: true}},
	} {
		if got := decideNext(DefaultLimits, test.read); got != test.want {
			t.Errorf("After %s, got %+v, want %+v", name, got, test.want)
		}
	}
}
