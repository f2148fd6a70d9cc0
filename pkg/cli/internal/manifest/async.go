package manifest

import (
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// AsyncNumber returns a Parser that sets a number among the settings of async calls.
func AsyncNumber(field func(*v1.AsyncSpec) **int32) Parser {
	return Number(func(s *v1.FunctionSpec, n *int32) { editAsync(s, func(a *v1.AsyncSpec) { *field(a) = n }) })
}

// AsyncTarget returns a Parser that names the function of onSuccess or onFailure.
func AsyncTarget(field func(*v1.AsyncSpec) **v1.Target) Parser {
	return func(name string) (Edit, error) {
		return func(s *v1.FunctionSpec) {
			editAsync(s, func(a *v1.AsyncSpec) {
				if *field(a) = nil; name != "" {
					*field(a) = &v1.Target{Name: name}
				}
			})
		}, nil
	}
}

// editAsync removes the settings once none is left.
func editAsync(s *v1.FunctionSpec, edit func(*v1.AsyncSpec)) {
	if s.Async == nil {
		s.Async = &v1.AsyncSpec{}
	}
	if edit(s.Async); *s.Async == (v1.AsyncSpec{}) {
		s.Async = nil
	}
}
