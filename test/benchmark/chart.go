package main

import (
	"fmt"
	"html/template"
	"io"
	"math"
)

// The chart's axis is logarithmic, since ratios run from a hundredth to a few.
const (
	rowHeight  = 24
	baselineX  = 760
	decadeSpan = 170
)

var chart = template.Must(template.New("chart").Parse(
	`<svg xmlns="http://www.w3.org/2000/svg" width="1080" height="{{.Height}}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
<text x="{{.BaselineX}}" y="18" text-anchor="middle" font-weight="bold">◄ better · the baseline · worse ►</text>
<text x="10" y="18">Each figure against its baseline, on a log scale. A tick marks the target.</text>
<line x1="{{.BaselineX}}" x2="{{.BaselineX}}" y1="26" y2="{{.Height}}" stroke="gray"/>
{{range .Rows}}<g transform="translate(0 {{.Y}})">
<text x="10" y="13">{{.Name}}</text>
<rect x="{{.Left}}" width="{{.Width}}" height="16" fill="{{.Colour}}"/>
{{if .TargetX}}<line x1="{{.TargetX}}" x2="{{.TargetX}}" y1="-3" y2="19" stroke="black" stroke-width="2"/>
{{end}}<text x="1070" y="13" text-anchor="end">{{.Value}}</text>
</g>
{{end}}</svg>
`))

type chartRow struct {
	Name, Value, Colour     string
	Y, Left, Width, TargetX int
}

func drawChart(w io.Writer, figures []figure) error {
	var rows []chartRow
	for i, f := range figures {
		x := func(ratio float64) int {
			if f.unit.higherIsBetter {
				ratio = 1 / ratio
			}
			return baselineX + int(decadeSpan*math.Log10(min(max(ratio, 1.0/200), 8)))
		}
		row := chartRow{Name: f.name, Value: fmt.Sprintf(f.unit.format+" · %s", f.value, formatRatio(f.ratio())), Colour: "seagreen", Y: 34 + i*rowHeight}
		row.Left = min(x(f.ratio()), baselineX)
		row.Width = max(x(f.ratio()), baselineX) - row.Left
		if f.target == 0 {
			row.Colour = "silver"
		} else if row.TargetX = x(f.target); f.isMissed() {
			row.Colour = "crimson"
		}
		rows = append(rows, row)
	}
	return chart.Execute(w, map[string]any{"Rows": rows, "Height": 40 + len(rows)*rowHeight, "BaselineX": baselineX})
}
