package engine

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"rate-limiting-go/plugin/facts"
)

// A script is an engine that takes its time, and then gives one verdict.
type script struct {
	parsing, deciding time.Duration
	redisWait         time.Duration
	verdict           Verdict
}

func (*script) Needs() *facts.Needs               { return &facts.Needs{} }
func (*script) Problems() error                   { return nil }
func (*script) Immediate() bool                   { return false }
func (s *script) MaxWait() time.Duration          { return s.redisWait }
func (*script) Finish(string, facts.Source) error { return errors.New("no such ticket") }

func (s *script) Begin(source facts.Source) Request {
	if source.Get(facts.Body) != "" {
		time.Sleep(s.parsing)
	}
	return scripted{script: s, source: source}
}

type scripted struct {
	*script
	source facts.Source
}

func (r scripted) Decide(context.Context) (*Verdict, error) {
	time.Sleep(r.deciding)
	return &r.verdict, r.source.Err()
}

func (scripted) Resume(_ context.Context, waited bool) *Verdict {
	if waited {
		return &Verdict{Status: 200}
	}
	return &Verdict{Status: 429}
}

func (scripted) End() {}

// An exchange notes what becomes of a request.
type exchange struct {
	facts.Map
	body      *Body
	gone      chan struct{}
	keptAlive int
	status    int
}

func (x *exchange) Body() *Body           { return x.body }
func (x *exchange) Gone() <-chan struct{} { return x.gone }

func (x *exchange) KeepAlive() error {
	x.keptAlive++
	return nil
}

func (x *exchange) Answer(v *Verdict) error {
	x.status = v.Status
	return nil
}

func start(t *testing.T, s *script) (in *Instance, drain func()) {
	draining, drain := context.WithCancel(t.Context())
	h := NewHost(HostOptions{
		NewEngine: func([]byte) (Engine, error) { return s, nil },
		Log:       slog.New(slog.DiscardHandler),
		Metrics:   prometheus.NewRegistry(),
		Draining:  draining,
		Aborting:  t.Context(),
	})
	h.bodies.parsers = newFairQueue(1, 1)
	return h.Start([]byte("{}")), drain
}

func TestAHoldEndsWithWhateverComesFirst(t *testing.T) {
	for name, want := range map[string]struct {
		took      time.Duration
		status    int
		keptAlive int
		err       error
	}{
		"its time": {took: 70 * time.Second, status: 200, keptAlive: 4},
		"ready":    {took: time.Second, status: 200, keptAlive: 1},
		"shutdown": {took: time.Second, status: 429},
		"gone":     {took: time.Second, err: ErrGone},
	} {
		synctest.Test(t, func(t *testing.T) {
			ready := make(chan struct{})
			in, drain := start(t, &script{verdict: Verdict{Wait: 70 * time.Second, Ready: ready}})
			x := &exchange{gone: make(chan struct{})}
			time.AfterFunc(time.Second, map[string]func(){
				"its time": func() {},
				"ready":    func() { close(ready) },
				"shutdown": drain,
				"gone":     func() { close(x.gone) },
			}[name])

			began := time.Now()
			err := in.Handle(x)
			took := time.Since(began)
			if !errors.Is(err, want.err) || took != want.took || x.status != want.status ||
				x.keptAlive != want.keptAlive {
				t.Errorf("%s: %d after %v and %d calls to Kong: %v", name, x.status, took, x.keptAlive, err)
			}
		})
	}
}

func TestOnlyACallThatOutlastsItsWaitsIsStuck(t *testing.T) {
	for name, c := range map[string]struct {
		script script
		stuck  bool
	}{
		"deciding":          {script: script{deciding: time.Minute}, stuck: true},
		"parsing":           {script: script{parsing: time.Minute}, stuck: true},
		"parsing for 20 s":  {script: script{parsing: 20 * time.Second}},
		"waiting for Redis": {script: script{deciding: time.Minute, redisWait: 20 * time.Second}},
		"held":              {script: script{verdict: Verdict{Wait: time.Hour}}},
	} {
		synctest.Test(t, func(t *testing.T) {
			in, _ := start(t, &c.script)
			go in.host.Watch()
			err := in.Handle(&exchange{body: &Body{Size: 1, Content: "x"}})
			if err != nil || in.host.Stuck() != c.stuck {
				t.Errorf("%s: stuck is %v: %v", name, in.host.Stuck(), err)
			}
		})
	}
}

func TestABodyWithoutATurnIsRefusedOrLeftForTheNextServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, drain := start(t, &script{parsing: 2 * bodyWait})
		body := &Body{Size: 1, Content: "x"}
		var first sync.WaitGroup
		defer first.Wait()
		first.Go(func() { _ = in.Handle(&exchange{body: body}) })
		synctest.Wait()

		late := &exchange{body: body}
		err := in.Handle(late)
		if err != nil || late.status != 503 {
			t.Errorf("got %d: %v", late.status, err)
		}
		time.AfterFunc(time.Second, drain)
		err = in.Handle(&exchange{body: body})
		if !errors.Is(err, ErrClosing) {
			t.Errorf("at a shutdown: %v", err)
		}
	})
}

func TestRefusedBodiesTakeATenthOfAParser(t *testing.T) {
	for status, wantShare := range map[int]float64{429: 0.1, 0: 1} {
		synctest.Test(t, func(t *testing.T) {
			const parsing, clients, each = 5 * time.Millisecond, 50, 40
			in, _ := start(t, &script{parsing: parsing, verdict: Verdict{Status: status}})
			began := time.Now()
			var all sync.WaitGroup
			for range clients {
				all.Go(func() {
					for range each {
						_ = in.Handle(&exchange{body: &Body{Size: 1, Content: "x"}})
					}
				})
			}
			all.Wait()
			share := (parsing * clients * each).Seconds() / time.Since(began).Seconds()
			if share < wantShare || share > 1.1*wantShare {
				t.Errorf("with status %d, parsing took %.3f of the time", status, share)
			}
		})
	}
}

func TestATicketThatTheEngineRejectsIsCounted(t *testing.T) {
	in, _ := start(t, &script{})
	in.Finish("ticket", facts.Map{})
	if in.host.Lost() != 1 {
		t.Errorf("%d replies are lost", in.host.Lost())
	}
}

// A blockedPipe takes nothing until it is opened.
type blockedPipe struct {
	open chan struct{}
	strings.Builder
}

func (p *blockedPipe) Write(line []byte) (int, error) {
	<-p.open
	return p.Builder.Write(line)
}

func TestLinesThatNothingReadsAreDroppedAndCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pipe := &blockedPipe{open: make(chan struct{})}
		w := NewLogWriter(pipe)
		for range 1 + logBacklog + 7 {
			_, _ = w.Write([]byte("line\n"))
			synctest.Wait()
		}
		w.Close(time.Second) // gives up

		close(pipe.open)
		synctest.Wait()
		w.Close(time.Second)
		got := pipe.String()
		if w.Dropped() != 7 || strings.Count(got, "line\n") != 1+logBacklog || !strings.HasSuffix(got, "lines=7\n") {
			t.Errorf("dropped %d, and the log ends with %q", w.Dropped(), got[len(got)-100:])
		}
	})
}
