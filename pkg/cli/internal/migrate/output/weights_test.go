package output

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"k8s.io/utils/ptr"
)

func TestTargetsAddUpAndStayInProportion(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		weights, total := map[string]int64{"first": 1}, int64(1)
		for i := range random.IntN(6) {
			weight := random.Int64N(1 << random.IntN(32))
			weights[fmt.Sprint("f", i)], total = weight, total+weight
		}
		sum := int32(0)
		for _, target := range Targets(weights) {
			got, exact := ptr.Deref(target.Weight, 100), 100*float64(weights[target.Name])/float64(total)
			if sum += got; (got > 0) != (exact > 0) || math.Abs(float64(got)-exact) > float64(len(weights)) {
				t.Fatalf("Of %v, %s gets %d%%", weights, target.Name, got)
			}
		}
		if sum != 100 {
			t.Fatalf("The shares of %v add up to %d", weights, sum)
		}
	}
}

func TestDurationKeepsItsLength(t *testing.T) {
	for length := time.Duration(0); length < 3*time.Hour; length += 10 * time.Second {
		if got := Duration(length); got.Or(-1) != length {
			t.Fatalf("%v is written as %q", length, got)
		}
	}
}
