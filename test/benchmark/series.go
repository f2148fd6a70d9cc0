package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"time"
)

// settleTime lets the kubelet and the runtimes finish what the last sample began, which no object shows.
const settleTime = time.Second

// series is the measurements of one figure.
type series struct {
	name   string
	sorted []time.Duration
}

func measure(name string, samples int, sample func(i int) (time.Duration, error)) (series, error) {
	s := series{name: name}
	for i := range samples {
		if err := s.take(samples, func() (time.Duration, error) { return sample(i) }); err != nil {
			return s, err
		}
	}
	return s, nil
}

// take adds one of the planned samples.
func (s *series) take(planned int, sample func() (time.Duration, error)) error {
	number := len(s.sorted) + 1
	took, err := sample()
	if err != nil {
		return fmt.Errorf("%s, sample %d: %w", s.name, number, err)
	}
	log.Printf("%s %d/%d: %s", s.name, number, planned, milliseconds(took))
	s.sorted = append(s.sorted, took)
	slices.Sort(s.sorted)
	return nil
}

func (s series) median() time.Duration {
	n := len(s.sorted)
	return (s.sorted[(n-1)/2] + s.sorted[n/2]) / 2
}

// percentile is by nearest rank, so it is always a time that was measured.
func (s series) percentile(p int) time.Duration { return s.sorted[(len(s.sorted)*p+99)/100-1] }

// against compares medians.
func (s series) against(baseline series, target float64) figure {
	return timing(s.name, s.median(), baseline.median(), deploymentStart, target)
}

func judge(met bool, target string) error {
	if !met {
		return fmt.Errorf("%w: %s", errMissed, target)
	}
	fmt.Println("Met the target:", target)
	return nil
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }

func settle(ctx context.Context, extra time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(settleTime + extra):
		return nil
	}
}
