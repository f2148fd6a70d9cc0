package collect

import (
	"fmt"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/api/resource"
)

// allowance is how much a pod may write. See Limits.PodBytes.
type allowance struct{ pod, function, namespace *rate.Limiter }

// floodError says whose limit a line has passed.
type floodError struct {
	who   string
	limit rate.Limit
}

func (e floodError) Error() string {
	return fmt.Sprintf("%s wrote more than %sB a second", e.who, resource.NewQuantity(int64(e.limit), resource.BinarySI))
}

func (a *allowance) spend(bytes int) error {
	switch now := time.Now(); {
	case a.pod.AllowN(now, bytes):
		return nil
	case !a.function.AllowN(now, bytes):
		return floodError{"the function", a.function.Limit()}
	case !a.namespace.AllowN(now, bytes):
		return floodError{"the namespace's functions", a.namespace.Limit()}
	default:
		return nil
	}
}
