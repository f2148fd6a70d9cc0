package api

import (
	"errors"
	"os"
	"sync"
	"time"

	"k8s.io/utils/lru"

	"stoke.dev/stoke/pkg/internal/pod/codeapi"
	"stoke.dev/stoke/pkg/internal/storage"
)

const (
	maxCacheBytes   = 2 * codeapi.MaxObjectBytes
	maxCacheEntries = 10_000
)

// cache keeps the objects that were last used on the gateway's disk, so that functions wake while the store
// restarts. An object never changes, so nothing here is ever stale.
type cache struct {
	dir      string
	maxBytes int64

	mu      sync.Mutex
	entries *lru.Cache
	bytes   int64
}

type entry struct {
	path, digest string
	size         int64

	// expiry removes an entry that has gone unused. Without it, a deleted namespace's code could stay on disk for ever.
	expiry *time.Timer
}

func newCache(dir string, maxBytes int64) (*cache, error) {
	c := &cache{dir: dir, maxBytes: maxBytes}
	c.entries = lru.NewWithEvictionFunc(maxCacheEntries, func(_ lru.Key, value any) {
		e := value.(*entry)
		c.bytes -= e.size
		e.expiry.Stop()
		_ = os.Remove(e.path) // The next start clears the folder.
	})
	return c, errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700))
}

// open returns nil if the cache lacks the object. An open file stays readable even if its entry is evicted.
func (c *cache) open(key string) (*os.File, *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	value, ok := c.entries.Get(key)
	if !ok {
		return nil, nil
	}
	e := value.(*entry)
	file, err := os.Open(e.path)
	if err != nil {
		c.entries.Remove(key)
		return nil, nil
	}
	e.expiry.Reset(storage.UnusedCodeLifetime)
	return file, e
}

// add calls write with a new file, and caches the file under key if write succeeds.
func (c *cache) add(key string, write func(*os.File) (digest string, _ error)) error {
	file, err := os.CreateTemp(c.dir, "")
	if err != nil {
		return err
	}
	defer file.Close()
	digest, err := write(file)
	info, statErr := file.Stat()
	if err = errors.Join(err, statErr); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
	c.entries.Add(key, &entry{path: file.Name(), digest: digest, size: info.Size(), expiry: time.AfterFunc(storage.UnusedCodeLifetime, func() { c.forget(key) })})
	for c.bytes += info.Size(); c.bytes > c.maxBytes; {
		c.entries.RemoveOldest()
	}
	return nil
}

func (c *cache) forget(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
}
