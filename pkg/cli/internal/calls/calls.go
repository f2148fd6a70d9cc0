// Package calls lists and changes many of a function's async calls, a page at a time.
package calls

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"stoke.dev/stoke/pkg/internal/storage/callapi"
)

const (
	// concurrency is how many calls are changed at once. Each change waits for the store's disk.
	concurrency = 8

	// maxPasses ends the listing of calls that never stop changing. Each pass is shorter than the one before.
	maxPasses = 8
)

// ParseState takes any letter case, and "dead" for a dead letter.
func ParseState(text string) (callapi.State, error) {
	switch strings.ToLower(text) {
	case "dead":
		return callapi.Failed, nil
	case "canceled":
		return callapi.Cancelled, nil
	}
	if i := slices.IndexFunc(callapi.States, func(s callapi.State) bool { return strings.EqualFold(string(s), text) }); i >= 0 {
		return callapi.States[i], nil
	}
	return "", fmt.Errorf("expected one of %v", callapi.States)
}

// List returns the calls in a state, or in any, the most recently changed first, up to a limit unless that is 0.
func List(ctx context.Context, client *callapi.Client, function string, state callapi.State, limit int) ([]*callapi.Call, error) {
	query, byID := callapi.Query{State: state}, map[string]*callapi.Call{}
	// A call that changes while the pages are read moves to the part that has been read, so that part is read again.
	for range maxPasses {
		read := query.After
		err := eachPage(ctx, client, function, query, limit, func(page []*callapi.Call) error {
			for _, call := range page {
				if known := byID[call.ID]; known == nil || known.Sequence < call.Sequence {
					byID[call.ID] = call
				}
				read = max(read, call.Sequence)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		if read == query.After || limit > 0 && len(byID) >= limit {
			break
		}
		query.After = read
	}
	list := slices.AppendSeq([]*callapi.Call{}, maps.Values(byID))
	slices.SortFunc(list, func(a, b *callapi.Call) int { return cmp.Compare(b.Sequence, a.Sequence) })
	return list[:min(len(list), cmp.Or(limit, len(list)))], nil
}

// eachPage passes the calls that a query selects to use, up to a limit unless that is 0. It leaves out those that change meanwhile.
func eachPage(ctx context.Context, client *callapi.Client, function string, query callapi.Query, limit int, use func([]*callapi.Call) error) error {
	for listed := 0; limit == 0 || listed < limit; {
		if query.Limit = callapi.MaxListed; limit > 0 {
			query.Limit = min(query.Limit, limit-listed)
		}
		page, err := client.List(ctx, function, query)
		if err == nil {
			err = use(page)
		}
		if err != nil || len(page) < query.Limit {
			return err
		}
		listed, query.Before = listed+len(page), page[len(page)-1].Sequence
	}
	return nil
}

// ChangeAll applies a change to each call that is in one of the states, and returns how many it has changed. It passes over a
// call that has moved on.
func ChangeAll(ctx context.Context, client *callapi.Client, function string, states []callapi.State, change func(context.Context, callapi.Ref) error) (int64, error) {
	var changed atomic.Int64
	changePage := func(page []*callapi.Call) error {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(concurrency)
		for _, call := range page {
			group.Go(func() error {
				err := change(ctx, call.Ref)
				if err == nil {
					changed.Add(1)
				} else if errors.Is(err, callapi.ErrWrongState) || errors.Is(err, callapi.ErrNotFound) {
					return nil
				}
				return err
			})
		}
		return group.Wait()
	}
	for _, state := range states {
		if err := eachPage(ctx, client, function, callapi.Query{State: state}, 0, changePage); err != nil {
			return changed.Load(), err
		}
	}
	return changed.Load(), nil
}
