package v1

import (
	"cmp"
	"strings"
	"time"

	"stoke.dev/stoke/pkg/apis/internal/schedule"
)

// Timetable is a parsed schedule: an endless series of runs, each on a whole second.
type Timetable interface {
	// Next returns the run that follows t. An @every schedule counts from t.
	Next(t time.Time) time.Time

	// Count returns how many runs there are from first, which is one, up to and including until.
	Count(first, until time.Time) int64

	// String returns a schedule that means the same with no timeZone.
	String() string
}

// Timetable parses the schedule in its zone.
func (s *TimeTriggerSpec) Timetable() (Timetable, error) {
	zone, err := s.zone()
	if err != nil {
		return nil, err
	}
	return schedule.Parse(s.Schedule, zone)
}

func (s *TimeTriggerSpec) zone() (*time.Location, error) {
	return schedule.Zone(cmp.Or(strings.TrimSpace(s.TimeZone), "UTC"))
}
