package redisconn

import (
	"testing"
	"time"
)

func TestOnlyLastingSlownessOpensTheBreaker(t *testing.T) {
	quick, far := roundTrip{took: time.Millisecond}, roundTrip{took: 400 * time.Millisecond}
	late, handshake := roundTrip{
		took: 1200 * time.Millisecond,
	}, roundTrip{
		took:      1600 * time.Millisecond,
		connected: true,
	}
	for name, tc := range map[string]struct {
		timeout time.Duration
		trips   []roundTrip
		opens   bool
	}{
		"late replies":                     {0, []roundTrip{quick, late, late, late}, true},
		"late replies, but a long timeout": {5 * time.Second, []roundTrip{late, late, late, late}, false},
		"pauses of a busy machine":         {0, []roundTrip{late, late, quick, late, late, quick}, false},
		"a distant server":                 {0, []roundTrip{handshake, handshake, handshake, far, far, far}, false},
		"a distant server, short timeout":  {450 * time.Millisecond, []roundTrip{far, far, far, far}, false},
	} {
		c := New(Options{Unusable: "this test needs no server", ReadTimeout: tc.timeout}, nil)
		p := &pipeline{client: c}
		p.add(&Call{Script: probeScript, Keys: []string{"{k}"}})
		for _, trip := range tc.trips {
			c.main.judge(p, trip)
		}
		if opened := c.main.outage.Load() != nil; opened != tc.opens {
			t.Errorf("%s: the breaker opened: %v", name, opened)
		}
		c.Close()
	}
}

func TestSlowPipelinesThatWereHeavyDoNotOpenTheBreaker(t *testing.T) {
	c := New(Options{Unusable: "this test needs no server"}, nil)
	defer c.Close()
	p := &pipeline{client: c}
	for p.work < maxPipelineWork {
		p.add(&Call{Script: probeScript, Keys: []string{"{k}"}, Work: 170})
	}
	for range 2 * slowLimit {
		c.main.judge(p, roundTrip{took: time.Second})
	}
	if c.main.outage.Load() != nil {
		t.Error("the breaker opened")
	}
}

func TestAFailureFromBeforeARecoveryIsNoNewOutage(t *testing.T) {
	c := New(Options{Unusable: "this test needs no server"}, nil)
	defer c.Close()
	recovered := time.Now()
	c.main.recoveredAt.Store(&recovered)
	c.main.open(errTimeout, "{k}", recovered.Add(-time.Second))
	if c.main.outage.Load() != nil {
		t.Error("a call that was sent during the last outage opened the breaker")
	}
	c.main.open(errTimeout, "{k}", recovered.Add(time.Second))
	if c.main.outage.Load() == nil {
		t.Error("a later call did not open it")
	}
}
