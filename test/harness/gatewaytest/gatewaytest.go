// Package gatewaytest is package harness for tests: it skips what the selected gateway cannot do,
// turns errors into failures, and prints the logs of a test that fails.
//
//	func TestMain(m *testing.M) { gatewaytest.Main(m) }
//
//	func TestLimit(t *testing.T) {
//		gw := gatewaytest.Load(t, config)
//		gw.Get("/", "apikey: alice").Expect(200, "RateLimit-Remaining: 4")
//		gw.ExpectAdmitted(4, "/", "apikey: alice")
//	}
//
// No test starts in the last moments of an hour, so one that counts by the hour or by anything
// longer never meets a window's edge. With shorter windows, call [harness.AvoidEdge].
package gatewaytest

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"rate-limiting-go/test/harness"
)

// hourMargin is the time that a test may take without crossing into the next hour.
const hourMargin = 45 * time.Second

// A Gateway is a stack that one test has to itself.
type Gateway struct {
	*harness.Stack

	t      testing.TB
	turn   int            // counts requests, to take the nodes in turn
	whole  *harness.Stack // of which Stack may be a part; see On
	before map[string]int // the length of each log when the test began
}

// idle holds the shared stacks that no test is using, by whether they run backpressure-go.
var idle = struct {
	sync.Mutex
	stacks map[bool][]*harness.Stack
}{stacks: map[bool][]*harness.Stack{}}

// Main runs a package's tests and then closes the shared stacks. Call it from TestMain.
func Main(m *testing.M) {
	m.Run()
	for _, stacks := range idle.stacks {
		for _, s := range stacks {
			s.Close()
		}
	}
}

// Load gives the test a shared stack with config loaded and no counts: two nodes that trust
// X-Forwarded-For and one Redis, which is the default strategy. If config names
// backpressure-go, that runs too. See [harness.Stack.Load] for what config may hold.
//
// The test may stop plugin servers and Redis. To stop a node, it needs [Start].
func Load(t testing.TB, config string) *Gateway {
	t.Helper()
	if strings.Contains(config, "${DIR}") {
		SkipOnCompose(t, "reads Kong's files")
	}
	if harness.Selected() == harness.Compose {
		return start(t, harness.Options{Config: config})
	}

	backpressure := strings.Contains(config, "backpressure-go")
	s, err := borrow(backpressure)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		idle.Lock()
		defer idle.Unlock()
		idle.stacks[backpressure] = append(idle.stacks[backpressure], s)
	})
	g := watch(t, s)
	g.Load(config)
	harness.AvoidEdge(time.Hour, hourMargin)
	return g
}

func borrow(backpressure bool) (*harness.Stack, error) {
	idle.Lock()
	var s *harness.Stack
	if stacks := idle.stacks[backpressure]; len(stacks) > 0 {
		s = stacks[0]
		idle.stacks[backpressure] = stacks[1:]
	}
	idle.Unlock()
	if s == nil {
		return harness.Start(
			harness.Options{Nodes: 2, Redis: true, Backpressure: backpressure, TrustedIPs: "127.0.0.1"},
		)
	}
	return s, s.Reset()
}

// Start gives the test a new stack of its own, which on real Kong takes seconds. It skips the test
// on Compose.
func Start(t testing.TB, opts harness.Options) *Gateway {
	t.Helper()
	SkipOnCompose(t, "starts its own processes")
	if opts.StartCmd {
		NeedKong(t)
	}
	if opts.Launched {
		NeedBridge(t)
	}
	if opts.Hybrid {
		needDeckAndPostgres(t)
	}
	return start(t, opts)
}

func start(t testing.TB, opts harness.Options) *Gateway {
	t.Helper()
	s, err := harness.Start(opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	harness.AvoidEdge(time.Hour, hourMargin)
	return watch(t, s)
}

// Load replaces the configuration of every node and keeps the counts.
func (g *Gateway) Load(config string) {
	g.t.Helper()
	g.Must(g.whole.Load(config))
}

// Run runs a subtest on this gateway, which then reports to the subtest.
func (g *Gateway) Run(t *testing.T, name string, test func(t *testing.T, gw *Gateway)) {
	t.Run(name, func(t *testing.T) {
		view := *g
		view.t = t
		test(t, &view)
	})
}

// Must ends the test if err is not nil.
func (g *Gateway) Must(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}

// SkipOnCompose skips a test that needs more than HTTP to the gateway, and says what it does.
func SkipOnCompose(t testing.TB, does string) {
	t.Helper()
	if harness.Selected() == harness.Compose {
		t.Skip("not on Compose: this test " + does)
	}
}

// NeedKong skips the test unless GATEWAY is kong.
func NeedKong(t testing.TB) {
	t.Helper()
	if harness.Selected() != harness.Kong {
		t.Skip("needs GATEWAY=kong")
	}
}

// NeedBridge skips the test unless every node uses the bridge, which needs real Kong.
func NeedBridge(t testing.TB) {
	t.Helper()
	if harness.SelectedFrontEnd() != harness.Bridge {
		t.Skip("needs GATEWAY=kong FRONT_END=bridge")
	}
}

// NeedPDK skips the test unless every node uses go-pdk's protocol, as the stand-in does.
func NeedPDK(t testing.TB) {
	t.Helper()
	if harness.SelectedFrontEnd() != harness.PDK {
		t.Skip("needs the stand-in, or GATEWAY=kong FRONT_END=pdk")
	}
}

// File returns the text of a file of this module, such as "kong/kong.yml".
func File(t testing.TB, path string) string {
	t.Helper()
	root, err := harness.Root()
	if err != nil {
		t.Fatal(err)
	}
	text, err := os.ReadFile(filepath.Join(root, path))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
