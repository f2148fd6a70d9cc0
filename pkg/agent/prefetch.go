package agent

import (
	"context"
	"errors"
	"maps"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"stoke.dev/stoke/pkg/internal/pod/claim"
	"stoke.dev/stoke/pkg/internal/pod/codeapi"
	"stoke.dev/stoke/pkg/internal/pod/fetch"
)

// candidateLifetime spans three of the controller's periodic checks. If the controller has not named a function for that
// long, the function has been deleted or is no longer among the most recently used.
const candidateLifetime = 90 * time.Second

// prefetcher unpacks, while a pod waits in its pool, the code that the pod is most likely to be claimed for. Writing
// thousands of files takes longer than loading them.
type prefetcher struct {
	dirs directories

	mu         sync.Mutex
	maxBytes   int64
	candidates map[string]candidate // by the function's UID
	isStopped  bool
	isOutdated bool

	// cancel is set while the worker runs.
	cancel context.CancelFunc
	worker sync.WaitGroup

	// missingCaches maps each start-up cache that the store lacked to its function's UsedAt at the time. Only the worker
	// uses it.
	missingCaches map[string]time.Time
}

type candidate struct {
	claim.Candidate
	namedAt time.Time
}

func newPrefetcher(dirs directories) *prefetcher {
	return &prefetcher{dirs: dirs, candidates: map[string]candidate{}, missingCaches: map[string]time.Time{}}
}

// update merges the request's candidates with those from other controller replicas, and fetches them in the background.
func (p *prefetcher) update(request *claim.Prefetch, fingerprint string, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.candidates, func(_ string, c candidate) bool { return now.Sub(c.namedAt) > candidateLifetime })
	for _, c := range request.Candidates {
		p.candidates[c.Download.Store.FunctionUID] = candidate{c, now}
	}
	p.isOutdated = true
	if len(request.Candidates) > 0 {
		p.maxBytes = request.MaxBytes
	}
	if p.cancel == nil && !p.isStopped {
		ctx, cancel := context.WithCancel(context.Background())
		p.cancel = cancel
		p.worker.Go(func() { p.work(ctx, fingerprint) })
	}
}

// stop ends prefetching for good and waits for the worker, so that a claim has the stage to itself.
func (p *prefetcher) stop() {
	p.mu.Lock()
	p.isStopped = true
	if p.cancel != nil {
		p.cancel()
	}
	p.mu.Unlock()
	p.worker.Wait()
}

func (p *prefetcher) work(ctx context.Context, fingerprint string) {
	// The agent is idle afterwards, so no allocation would trigger a garbage collection.
	defer func() { go debug.FreeOSMemory() }()
	for {
		p.mu.Lock()
		if !p.isOutdated || p.isStopped {
			p.cancel()
			p.cancel = nil
			p.mu.Unlock()
			return
		}
		p.isOutdated = false
		maxBytes := p.maxBytes
		recent := slices.SortedFunc(maps.Values(p.candidates), func(a, b candidate) int { return b.UsedAt.Compare(a.UsedAt) })
		p.mu.Unlock()
		p.dirs.stage.manifests.Range(func(digest, _ any) bool {
			if !slices.ContainsFunc(recent, func(c candidate) bool { return c.Download.Stored == digest }) {
				p.dirs.stage.manifests.Delete(digest)
			}
			return true
		})
		p.fetch(ctx, p.choose(ctx, recent, maxBytes, fingerprint))
	}
}

// choice is a layer to prefetch, with the store client and last use of the function that needs it.
type choice struct {
	layer   string
	store   *fetch.Store
	usedAt  time.Time
	isCache bool
}

// choose returns the layers of each function, in order, whose code fits in the remaining space. A shared layer counts
// once.
func (p *prefetcher) choose(ctx context.Context, recent []candidate, bytesLeft int64, fingerprint string) (chosen []choice) {
	for _, c := range recent {
		store := fetch.NewStore(c.Download.Store)
		manifest, err := p.dirs.stage.manifest(ctx, store, c.Download.Stored, 0)
		if err != nil {
			continue // A claim would get the same error, and report it.
		}
		var own []choice
		left := bytesLeft
		for _, layer := range manifest.Layers {
			if !slices.ContainsFunc(chosen, func(other choice) bool { return other.layer == layer.Digest }) && left >= 0 {
				own, left = append(own, choice{layer: layer.Digest, store: store}), left-layer.DiskBytes
			}
		}
		if left < 0 {
			continue
		}
		chosen, bytesLeft = append(chosen, own...), left
		if cache := p.dirs.newStartupCache(c.Download, c.Entry, fingerprint); cache != nil {
			chosen = append(chosen, choice{layer: cache.name, store: store, usedAt: c.UsedAt, isCache: true})
		}
	}
	return chosen
}

func (p *prefetcher) fetch(ctx context.Context, chosen []choice) {
	if ctx.Err() != nil {
		return
	}
	var layers []string
	for _, c := range chosen {
		layers = append(layers, c.layer)
	}
	go p.dirs.stage.discardAllBut(layers...)()
	maps.DeleteFunc(p.missingCaches, func(name string, _ time.Time) bool { return !slices.Contains(layers, name) })
	for _, c := range chosen {
		// A start-up cache is created only when a pod loads the function, so do not ask again until the function has been
		// used.
		if missingAt, ok := p.missingCaches[c.layer]; ok && missingAt.Equal(c.usedAt) {
			continue
		}
		if err := p.dirs.stage.fetch(ctx, c.store, c.layer, 0); c.isCache && errors.Is(err, codeapi.ErrNotFound) {
			p.missingCaches[c.layer] = c.usedAt
		}
	}
}
