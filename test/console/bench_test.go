package console

import (
	"flag"
	"io"
	"net/http"
	"testing"

	"github.com/prometheus/procfs"

	"rate-limiting-go/test/sample"
)

var clients = flag.Int("clients", 1_000_000, "how many clients BenchmarkConsole puts in Redis")

// copyCounters gives the consumers numbered ARGV[1] to ARGV[2] a copy of KEYS[1].
const copyCounters = `
for i = ARGV[1], ARGV[2] do
  local id = string.format('00000000-0000-4000-8000-%012d', i)
  redis.call('COPY', KEYS[1], 'rl:v1:{consumer:' .. id .. '}:api:')
end
return 0`

// BenchmarkConsole times each call that a page makes, and an export, with many clients in Redis.
func BenchmarkConsole(b *testing.B) {
	s := startSite(b, alice)
	key := []string{"rl:v1:{consumer:" + alice.ID() + "}:api:"}
	for first := 1; first < *clients; first += 10_000 {
		s.Must(s.Redis.Client().Eval(b.Context(), copyCounters, key, first, min(first+9999, *clients-1)).Err())
	}
	s.serve(nil)
	s.Get("/v1/orders", alice.APIKey()).Expect(429)
	s.await("GET /v1/top", "alice")

	for _, path := range []string{
		"nodes", "top", "events", "bans", "clients/alice", "usage?size=200", "usage?period=previous&format=csv",
	} {
		b.Run(path, func(b *testing.B) {
			for b.Loop() {
				b.SetBytes(download(b, s.console, "/v1/"+path))
			}
			process, err := procfs.NewProc(s.console.PID())
			s.Must(err)
			status, err := process.NewStatus()
			s.Must(err)
			b.ReportMetric(float64(status.VmHWM)/1e6, "peak-MB")
		})
	}
}

func download(b *testing.B, console *sample.Console, path string) (size int64) {
	request, err := http.NewRequestWithContext(b.Context(), http.MethodGet, console.URL+path, nil)
	if err != nil {
		b.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+console.Token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		b.Fatal(err)
	}
	defer response.Body.Close()
	size, err = io.Copy(io.Discard, response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		b.Fatal(response.Status, err)
	}
	return size
}
