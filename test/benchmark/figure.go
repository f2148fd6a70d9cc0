package main

import (
	"errors"
	"fmt"
	"time"
)

// errMissed tells a figure that is not good enough from one that could not be measured.
var errMissed = errors.New("missed the target")

// unit says how a figure is written, and which way is better.
type unit struct {
	format         string
	higherIsBetter bool
}

var (
	inMilliseconds = unit{format: "%.1f ms"}
	inSeconds      = unit{format: "%.1f s"}
	inMiB          = unit{format: "%.1f MiB"}
	inKiB          = unit{format: "%.1f KiB"}
	inNumber       = unit{format: "%.0f"}
	perSecond      = unit{format: "%.0f/s", higherIsBetter: true}
)

// figure is a result beside its baseline from the same run.
type figure struct {
	name            string
	unit            unit
	value, baseline float64

	// of names the baseline.
	of string

	// target is the worst ratio to the baseline that passes. A figure that is only reported has none.
	target float64
}

func timing(name string, value, baseline time.Duration, of string, target float64) figure {
	return figure{name: name, unit: inMilliseconds, value: value.Seconds() * 1000, baseline: baseline.Seconds() * 1000, of: of, target: target}
}

// within is a figure whose only baseline is its limit.
func within(name string, unit unit, value, limit float64) figure {
	return figure{name: name, unit: unit, value: value, baseline: limit, of: "its limit", target: 1}
}

func (f figure) ratio() float64 { return f.value / f.baseline }

func (f figure) isMissed() bool {
	if f.unit.higherIsBetter {
		return f.ratio() < f.target
	}
	return f.target > 0 && f.ratio() > f.target
}

func (f figure) String() string {
	text := fmt.Sprintf("%s: "+f.unit.format+", %s of %s ("+f.unit.format+")", f.name, f.value, formatRatio(f.ratio()), f.of, f.baseline)
	if f.target > 0 {
		text += "; the target is " + formatRatio(f.target)
	}
	return text
}

func formatRatio(ratio float64) string {
	if ratio > 0 && ratio <= 0.01 {
		return fmt.Sprintf("1/%.0f", 1/ratio)
	}
	if ratio > 0 && ratio <= 0.2 {
		return fmt.Sprintf("1/%.3g", 1/ratio)
	}
	return fmt.Sprintf("%.2f", ratio)
}

// record prints figures and keeps them for the chart. The error names those that missed their target.
func (b *bench) record(figures ...figure) (err error) {
	for _, f := range figures {
		fmt.Println(f)
		if *b.figures = append(*b.figures, f); f.isMissed() {
			err = errors.Join(err, fmt.Errorf("%w: %v", errMissed, f))
		}
	}
	return err
}
