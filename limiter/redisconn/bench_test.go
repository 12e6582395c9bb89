package redisconn_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/test/redistest"
)

var reply = redisconn.NewScript("reply", `return ARGV[1]`)

// BenchmarkDo sends bursts of concurrent calls, as a plugin server does when Kong hands it a batch
// of requests. cpu-ns/op is this process's CPU time for one call, without Redis's.
func BenchmarkDo(b *testing.B) {
	single := redisconn.Options{Addr: redistest.New(b, redistest.Options{}).Addr()}
	cluster := clusterOptions(redistest.NewCluster(b, redistest.Options{}, false))
	for _, burst := range []int{1, 8, 32, 1024} {
		b.Run(fmt.Sprint("single/burst=", burst), func(b *testing.B) { benchmarkBursts(b, single, burst) })
	}
	b.Run("cluster/burst=32", func(b *testing.B) { benchmarkBursts(b, cluster, 32) })
}

func benchmarkBursts(b *testing.B, opts redisconn.Options, burst int) {
	var pipelines pipelineCounter
	client := redisconn.New(opts, &pipelines)
	defer client.Close()

	var answered sync.WaitGroup
	callers := make([]chan struct{}, burst)
	for i := range callers {
		callers[i] = make(chan struct{}, 1)
		defer close(callers[i])
		go func() {
			call := &redisconn.Call{
				Script: reply,
				Keys:   []string{fmt.Sprintf("{%d}", i)},
				Args:   []string{strings.Repeat("x", 100)},
			}
			for range callers[i] {
				client.Do(context.Background(), call)
				if call.Err != nil {
					b.Error(call.Err)
				}
				answered.Done()
			}
		}()
	}

	b.ReportAllocs()
	b.ResetTimer()
	before := cpuTime(b)
	for left := b.N; left > 0; left -= burst {
		for _, caller := range callers[:min(left, burst)] {
			answered.Add(1)
			caller <- struct{}{}
		}
		answered.Wait()
	}
	b.ReportMetric(float64(cpuTime(b)-before)/float64(b.N), "cpu-ns/op")
	b.ReportMetric(float64(b.N)/float64(pipelines.Load()), "calls/pipeline")
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

type pipelineCounter struct{ atomic.Int64 }

func (p *pipelineCounter) RoundTrip(time.Duration)        { p.Add(1) }
func (*pipelineCounter) Called(string, int)               {}
func (*pipelineCounter) Failed(string, *redisconn.Error)  {}
func (*pipelineCounter) Changed(string, *redisconn.Error) {}
