package redisstore_test

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/memory"
)

// loadDump stores what a file lists: a line for each list, and one for each field of a hash with its value in hex.
func (f *fixture) loadDump(path string) {
	dump, err := os.ReadFile(path)
	f.must(err)
	for line := range strings.Lines(string(dump)) {
		words := strings.Fields(line)
		if words[0] == "RPUSH" {
			f.must(f.client.Redis().RPush(f.Context(), words[1], words[2:]).Err())
			continue
		}
		value, err := hex.DecodeString(words[3])
		f.must(err)
		f.must(f.client.Redis().HSet(f.Context(), words[1], words[2], value).Err())
	}
}

// testdata/counters-0.1.0.txt is all that release 0.1.0 left in Redis after it had admitted costs of 2 at
// 50 s before Epoch, 6 at 10 s before and 3 at 5 s after. Every later release must go on counting from it.
func TestCountersOfRelease010AreContinued(t *testing.T) {
	f := newFixture(t, single(t))
	f.loadDump("testdata/counters-0.1.0.txt")
	key := limiter.Key{Namespace: "pay:v2", Rule: "per-ip", Kind: "consumer", Value: "a b:c"}
	f.clock.Set(15 * time.Second)
	for w, want := range map[limiter.Window]int64{
		{Algorithm: limiter.Sliding, Size: time.Minute, Limit: 20}:               3 + 8*3/4 - 1,
		{Algorithm: limiter.Fixed, Size: time.Minute, Limit: 20}:                 3,
		{Algorithm: limiter.Calendar, Size: limiter.Day, Limit: 20}:              3,
		{Algorithm: limiter.Calendar, Size: limiter.Month, Limit: 20}:            3,
		{Algorithm: limiter.Calendar, Size: limiter.Year, Limit: 20}:             3,
		{Algorithm: limiter.SlidingLog, Size: time.Minute, Limit: 20}:            6 + 3,
		{Algorithm: limiter.TokenBucket, Size: time.Minute, Limit: 7, Burst: 20}: 7, // 6 + 3 - 7 × 25/60, rounded up
		{Algorithm: limiter.LeakyBucket, Size: time.Minute, Limit: 7, Burst: 20}: 7,
	} {
		if got := f.take(limiter.Check{Key: key, Windows: []limiter.Window{w}}).Windows[0].Used; got != want+1 {
			t.Errorf("%+v has used %d, want %d", w, got, want+1)
		}
	}
	for _, w := range f.scan("")[key] {
		if w.Algorithm == limiter.Calendar && w.Previous.Used != 8 {
			t.Errorf("the period before: %+v", w)
		}
	}
}

// testdata/counters-0.2.0.txt is all that release 0.2.0 left in Redis on day 35 after Epoch, for the clients below.
func TestWhatRelease020StoredIsReadWhole(t *testing.T) {
	f := newFixture(t, single(t))
	f.loadDump("testdata/counters-0.2.0.txt")
	f.clock.Set(35*limiter.Day + time.Minute)
	berlin, err := time.LoadLocation("Europe/Berlin")
	f.must(err)

	// It used 4 with a grant of 2 in the period before. In this one it has used 3 with a grant of 5, and been told
	// of 20%.
	billed := checkOf("billed", month)
	billed.Zone = berlin
	billed.BillingDay = 17
	billed.NotifyAt = []int{20, 60}
	s := f.take(billed).Windows[0]
	if s.Used != 4 || s.Limit != 15 || s.Threshold != 0 || s.Reset != 12*limiter.Day-time.Hour-time.Minute {
		t.Errorf("a billing period: %+v", s)
	}
	if before := f.scan("")[billed.Key][0].Previous; before.Used != 4 || before.Limit != 12 {
		t.Errorf("the period before it: %+v", before)
	}
	billed.Cost = 5
	if s := f.take(billed).Windows[0]; s.Threshold != 60 {
		t.Errorf("the next threshold: %+v", s)
	}

	// A node of release 0.1.0 made the last of its 3 requests, and turned the month on the 1st although it runs
	// from the 17th. It has a grant of 5.
	mixed := checkOf("mixed", month)
	mixed.BillingDay = 17
	if s := f.take(mixed).Windows[0]; s.Used != 4 || s.Granted != 5 || s.Reset != 12*limiter.Day-time.Minute {
		t.Errorf("a period that both releases wrote: %+v", s)
	}

	// Its ban of an hour began a minute ago.
	banned := checkOf("banned", limiter.Window{Algorithm: limiter.Fixed, Size: time.Minute, Limit: 1})
	if d := f.take(banned); d.Allowed || d.Windows[0].Ban != 59*time.Minute {
		t.Errorf("a ban: %+v", d)
	}

	// It was charged 3 in each algorithm.
	for _, w := range []limiter.Window{
		{Algorithm: limiter.Sliding, Size: limiter.Day, Limit: 10},
		{Algorithm: limiter.Fixed, Size: limiter.Day, Limit: 10},
		{Algorithm: limiter.Calendar, Size: limiter.Year, Limit: 10},
		{Algorithm: limiter.SlidingLog, Size: limiter.Day, Limit: 10},
		{Algorithm: limiter.TokenBucket, Size: limiter.Day, Limit: 10, Burst: 10},
		{Algorithm: limiter.LeakyBucket, Size: limiter.Day, Limit: 10, Burst: 10},
	} {
		if s := f.take(checkOf("all", w)).Windows[0]; s.Used != 4 {
			t.Errorf("%v: %+v", w.Algorithm, s)
		}
	}
}

// An oldNode is a process that runs the limiter of release 0.2.0.
type oldNode struct {
	requests *json.Encoder
	answers  *json.Decoder
}

func startOldNode(f *fixture) oldNode {
	const release = "9b8c332"
	if exec.Command("git", "cat-file", "-e", release+"^{commit}").Run() != nil {
		f.Skip("this clone does not have the commit of release 0.2.0")
	}
	const script = `git -C ../.. archive "$1" go.mod go.sum limiter | tar -x -C "$2" &&
		cp -R testdata/oldnode "$2" && go -C "$2" build -buildvcs=false -o node ./oldnode`
	dir := f.TempDir()
	out, err := exec.Command("sh", "-c", script, "sh", release, dir).CombinedOutput()
	if err != nil {
		f.Fatalf("building release 0.2.0: %v\n%s", err, out)
	}
	node := exec.CommandContext(f.Context(), filepath.Join(dir, "node"), f.client.Options().Addr)
	node.Stderr = os.Stderr
	requests, err := node.StdinPipe()
	f.must(err)
	answers, err := node.StdoutPipe()
	f.must(err)
	f.must(node.Start())
	f.Cleanup(func() { _ = node.Wait() }) // the end of the test kills it
	return oldNode{requests: json.NewEncoder(requests), answers: json.NewDecoder(answers)}
}

func (n oldNode) take(f *fixture, check limiter.Check) (d limiter.Decision) {
	f.must(n.requests.Encode(f.clock.Now()))
	f.must(n.requests.Encode(check))
	f.must(n.answers.Decode(&d))
	return d
}

// Requests that go to either release at random must get the answers of a single store.
func TestNodesOfRelease020AndNewOnesHoldOneLimit(t *testing.T) {
	t.Parallel()
	f := newFixture(t, single(t))
	old, model := startOldNode(f), memory.New(memory.Options{Now: f.clock.Now})
	random := rand.New(rand.NewPCG(1, 1))
	for a := limiter.Sliding; a <= limiter.LeakyBucket; a++ {
		for _, hasExtras := range []bool{false, true} {
			check := checkOf(fmt.Sprint(a, hasExtras), limiter.Window{Algorithm: a, Size: limiter.Month, Limit: 20})
			if hasExtras {
				check.BillingDay = 17
				check.Ban = 2 * limiter.Day
				check.NotifyAt = []int{50, 100}
			}
			for i := range 150 {
				f.clock.Add(time.Duration(random.IntN(30)) * time.Hour)
				check.Cost = 1 + random.Int64N(2)
				var got, want limiter.Decision
				if random.IntN(2) == 0 {
					got = old.take(f, check)
				} else {
					got = f.take(check)
				}
				f.must(model.Take(t.Context(), []limiter.Check{check}, &want))
				g, w := got.Windows[0], want.Windows[0]
				sameThreshold := g.Threshold == w.Threshold || !a.CanGrant() // elsewhere they run from different times
				if got.Allowed != want.Allowed || g.Used != w.Used || g.Ban != w.Ban || !sameThreshold {
					t.Fatalf("%s, request %d: got %+v, want %+v", check.Key.Value, i, got, want)
				}
			}
		}
	}
}
