// Proxy is the benchmark's baseline for the gateway: a bare ReverseProxy to $UPSTREAM, with pooled connections and buffers.
package main

import (
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"sync"
)

const bufferBytes = 32 << 10

type buffers struct{ sync.Pool }

func (b *buffers) Get() []byte       { return b.Pool.Get().(*[bufferBytes]byte)[:] }
func (b *buffers) Put(buffer []byte) { b.Pool.Put((*[bufferBytes]byte)(buffer)) }

func main() {
	upstream := &url.URL{Scheme: "http", Host: os.Getenv("UPSTREAM")}
	log.Fatal(http.ListenAndServe(":8080", &httputil.ReverseProxy{
		Rewrite:    func(r *httputil.ProxyRequest) { r.SetURL(upstream) },
		Transport:  &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true},
		BufferPool: &buffers{sync.Pool{New: func() any { return new([bufferBytes]byte) }}},
	}))
}
