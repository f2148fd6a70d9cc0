package loader

import (
	"io"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"
)

var oneLiners = []struct {
	name, runtime string
	code          files
}{
	{"node-esm", "node", files{"index.js": `export default (req, res) => res.end("hello")`}},
	{"node-commonjs", "node", files{"index.js": `module.exports = (req, res) => res.end("hello")`}},
	{"node-fetch", "node", files{"index.js": `export default {fetch: () => new Response("hello")}`}},
	{"python", "python", files{"main.py": `def handler(request): return "hello"`}},
	{"python-async", "python", files{"main.py": `async def handler(request): return "hello"`}},
}

// BenchmarkColdStart times a warm loader from its order to the end of the first reply. Each round
// starts an interpreter, so give the count, as in -benchtime=20x.
func BenchmarkColdStart(b *testing.B) {
	for _, function := range oneLiners {
		b.Run(function.name, func(b *testing.B) {
			var firstReply, cpu []time.Duration
			for b.Loop() {
				order := Order{Dir: write(b, function.code)}
				p := start(b, function.runtime)
				ordered := time.Now()
				must(b, p.load(b, order))
				p.get(b, "/")
				firstReply = append(firstReply, time.Since(ordered))
				p.kill()
				cpu = append(cpu, p.cmd.ProcessState.UserTime()+p.cmd.ProcessState.SystemTime())
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(medianMilliseconds(firstReply), "median-ms")
			b.ReportMetric(medianMilliseconds(cpu), "process-cpu-ms")
		})
	}
}

func medianMilliseconds(times []time.Duration) float64 {
	slices.Sort(times)
	return times[len(times)/2].Seconds() * 1000
}

// BenchmarkWarmRate sets the loaders beside a plain http.createServer.
func BenchmarkWarmRate(b *testing.B) {
	b.Run("node-without-loader", func(b *testing.B) {
		p := spawn(b, []string{"node", "-e", `require("http").createServer((req, res) => res.end("hello"))
			.listen(process.env.STOKE_PORT, () => console.log("listening"))`}, freeAddress(b))
		p.awaitOutput(b, "listening")
		measureRate(b, p)
	})
	for _, function := range oneLiners {
		b.Run(function.name, func(b *testing.B) {
			measureRate(b, serve(b, function.runtime, Order{Dir: write(b, function.code)}))
		})
	}
}

func measureRate(b *testing.B, p *process) {
	const connections = 16
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: connections}}
	var callers sync.WaitGroup
	b.ResetTimer()
	for first := range connections {
		callers.Go(func() {
			for i := first; i < b.N; i += connections {
				res, err := client.Get("http://" + p.address)
				if err != nil {
					b.Error(err)
					return
				}
				_, _ = io.Copy(io.Discard, res.Body)
				_ = res.Body.Close()
			}
		})
	}
	callers.Wait()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "req/s")
}
