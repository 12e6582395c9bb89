package cli_test

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/redistest"
)

var (
	clients   = flag.Int("clients", 1_000_000, "how many clients BenchmarkScan stores")
	consumers = flag.Int("consumers", 100_000, "how many consumers the file of BenchmarkLargeFile has")
)

const plans = "plugins: [{name: rate-limiting-go, config: {namespace: plans, limit: [100], period: month}}]\n"

// copyClient copies a key for a range of further consumers, whose ids differ in their last twelve digits.
const copyClient = `local name = string.gsub(KEYS[1], '%x+}', '%%012x}')
for i = tonumber(ARGV[1]), tonumber(ARGV[2]) do
	redis.call('COPY', KEYS[1], string.format(name, i))
end return 0`

// fill returns a Redis with alice and her copies. Each has an hourly window, and a monthly one that has been
// used in some closed periods too.
func fill(b *testing.B, copies, closedPeriods int) *redistest.Server {
	slowLog := []string{"slowlog-log-slower-than 1000", "slowlog-max-len 100000"}
	server := redistest.New(b, redistest.Options{Config: slowLog})
	till := newTill(b, redisconn.Options{Addr: server.Addr()})
	if closedPeriods > 0 {
		till.name = "alice"
	}
	for back := closedPeriods; back >= 0; back-- {
		till.charge(monthsAgo(back), "plans", alice, 7, monthly)
	}
	till.charge(time.Now(), "plans", alice, 7, limiter.Window{Algorithm: limiter.Sliding, Size: time.Hour, Limit: 50})

	redis := server.Client()
	key := redis.Keys(b.Context(), "*").Val()
	for first := 1; first < copies; first += 10_000 {
		must(b, redis.Eval(b.Context(), copyClient, key, first, min(first+10_000, copies)-1).Err())
	}
	return server
}

func monthsAgo(count int) time.Time {
	now := time.Now().UTC()
	if count == 0 {
		return now
	}
	return time.Date(now.Year(), now.Month()-time.Month(count), 15, 0, 0, 0, 0, time.UTC)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type lineCounter int

func (c *lineCounter) Write(text []byte) (int, error) {
	*c += lineCounter(bytes.Count(text, []byte("\n")))
	return len(text), nil
}

func redisCPU(b *testing.B, server *redistest.Server) float64 {
	var user, system float64
	cpu := server.Client().InfoMap(b.Context(), "cpu")
	_, err := fmt.Sscan(cpu.Item("CPU", "used_cpu_user")+" "+cpu.Item("CPU", "used_cpu_sys"), &user, &system)
	must(b, err)
	return user + system
}

// measure runs a real binary, which must print at least so many lines. It reports the process's CPU time and
// peak memory, Redis's CPU time, and the longest that one command kept Redis busy.
func measure(b *testing.B, server *redistest.Server, binary, line string, lines int) {
	redis := server.Client()
	for b.Loop() {
		redis.Do(b.Context(), "slowlog", "reset")
		before := redisCPU(b, server)
		var printed lineCounter
		cmd := exec.CommandContext(b.Context(), binary,
			append(strings.Fields(line), "--redis=redis://"+server.Addr())...)
		cmd.Stdout = &printed
		err := cmd.Run()
		if err != nil || int(printed) < lines {
			b.Fatalf("%v, after %d lines of %d", err, printed, lines)
		}
		longest := time.Millisecond
		for _, entry := range redis.SlowLogGet(b.Context(), 100_000).Val() {
			longest = max(longest, entry.Duration)
		}
		process := cmd.ProcessState
		b.ReportMetric(float64(process.SysUsage().(*syscall.Rusage).Maxrss)*1024/1e6, "peak-MB")
		b.ReportMetric((process.UserTime() + process.SystemTime()).Seconds(), "cpu-s")
		b.ReportMetric(redisCPU(b, server)-before, "redis-cpu-s")
		b.ReportMetric(longest.Seconds()*1000, "redis-longest-ms")
	}
}

func buildCtl(b *testing.B) string {
	binary, err := harness.Build("cmd/ratelimitctl")
	must(b, err)
	return binary
}

func buildEarlierCtl(b *testing.B) string {
	release, err := harness.BuildRelease(harness.Release020)
	must(b, err)
	binary := filepath.Join(b.TempDir(), "ratelimitctl")
	args := []string{"build", "-trimpath", "-buildvcs=false", "-o", binary, "./cmd/ratelimitctl"}
	build := exec.CommandContext(b.Context(), "go", args...)
	build.Dir = release.Dir
	must(b, build.Run())
	return binary
}

func save(b *testing.B, text string) string {
	path := filepath.Join(b.TempDir(), "kong.yml")
	must(b, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// BenchmarkScan runs release 0.2.0 on clients without a past, and this one on clients with the longest.
func BenchmarkScan(b *testing.B) {
	b.Run("0.2.0", func(b *testing.B) {
		server, binary := fill(b, *clients, 0), buildEarlierCtl(b)
		b.Run("usage", func(b *testing.B) { measure(b, server, binary, "usage --csv", 2**clients) })
	})
	b.Run("13 periods", func(b *testing.B) {
		server, binary := fill(b, *clients, limiter.MaxHistory), buildCtl(b)
		file := save(b, plans+"consumers: [{username: alice}]")
		period := monthsAgo(2).Format("2006-01")
		b.Run("period", func(b *testing.B) { measure(b, server, binary, "usage --csv --period "+period, *clients) })
		b.Run("usage", func(b *testing.B) { measure(b, server, binary, "usage --csv", 2**clients) })
		b.Run("top", func(b *testing.B) { measure(b, server, binary, "top", 21) })
		b.Run("bans", func(b *testing.B) { measure(b, server, binary, "bans", 1) })
		b.Run("inspect", func(b *testing.B) { measure(b, server, binary, "inspect alice --file "+file, 5) })
	})
}

// BenchmarkLargeFile inspects one of a file's consumers, which each have a tag and a key.
func BenchmarkLargeFile(b *testing.B) {
	path := save(b, plans+"consumers:\n  - username: alice\n")
	file, err := os.OpenFile(path, os.O_APPEND|os.O_WRONLY, 0)
	must(b, err)
	for i := range *consumers { // written as it goes, since a child's peak memory starts at its parent's
		_, err = fmt.Fprintf(file, "  - username: user-%d\n    tags: [\"group:pro\"]\n"+
			"    keyauth_credentials:\n      - key: key-%[1]d\n", i)
		must(b, err)
	}
	must(b, file.Close())
	measure(b, fill(b, 1, 0), buildCtl(b), "inspect alice --file "+path, 5)
}

// BenchmarkManyRoutes inspects a consumer that has a counter on each of many routes.
func BenchmarkManyRoutes(b *testing.B) {
	const daily = "limit: [5], period: day"
	var text strings.Builder
	text.WriteString(plans + "consumers: [{username: alice}]\nroutes:\n  - name: shared\n")
	for i := range 2000 {
		fmt.Fprintf(&text, "  - {name: r%d, plugins: [{name: rate-limiting-go, config: {%s}}]}\n", i, daily)
	}
	measure(b, fill(b, 1, 0), buildCtl(b), "inspect alice --file "+save(b, text.String()), 5)
}
