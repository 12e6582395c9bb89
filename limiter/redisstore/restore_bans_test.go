package redisstore_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/limiter"
)

var tenAMinute = limiter.Window{Algorithm: limiter.Fixed, Size: time.Minute, Limit: 10}

func (f *crashFixture) ban(check limiter.Check, length time.Duration) time.Time {
	until, err := f.backend.Ban(f.Context(), check.Key, length)
	f.must(err)
	return until
}

func (f *crashFixture) unban(check limiter.Check) {
	_, err := f.backend.Unban(f.Context(), check.Key)
	f.must(err)
}

func (f *crashFixture) bannedUntil(check limiter.Check) time.Time {
	u, err := f.backend.Usage(f.Context(), check.Key)
	f.must(err)
	return u.BannedUntil
}

func TestLostBansArePutBackAndNoUnbanIsUndone(t *testing.T) {
	t.Parallel()
	// A digit is a request on that node, which thus sees the key as it is then.
	for _, steps := range []string{
		"save day 0 crash",
		"save earn crash",
		"day save hour 0 crash",
		"hour save day 0 crash",
		"save day 0 hour 1 crash",
		"save hour 1 day 0 crash",
		"day 0 unban save hour 1 crash",
		"day 0 save unban hour 1 crash",
		"day 0 unban save crash",
		"day 0 save unban 0 crash",
		"save day 0 1 unban 0 crash",
		"save day 0 1 unban 1 crash",
		"save day 0 crash unban",
		"save day 0 crash hour",
		"2 save earn crash reset",
		"save day 0 crash 0 crash",
		"save earn unban 0 earn crash",
	} {
		t.Run(steps, func(t *testing.T) {
			t.Parallel()
			f := newCrashFixture(t)
			check := checkOf("a", tenAMinute)
			var want time.Time
			for step := range strings.FieldsSeq(steps) {
				switch step {
				case "save":
					f.snapshot()
				case "crash":
					f.crash()
				case "hour":
					want = f.ban(check, time.Hour)
				case "day":
					want = f.ban(check, limiter.Day)
				case "earn":
					strict := check
					strict.Ban = time.Hour
					f.spend(0, strict, 11)
					want = f.clock.Now().Add(time.Hour)
				case "unban":
					f.unban(check)
					want = time.Time{}
				case "reset":
					_, err := f.backend.Reset(t.Context(), check.Key)
					f.must(err)
					want = time.Time{}
				default:
					f.spend(int(step[0]-'0'), check, 1)
				}
			}
			f.audit()
			f.audit()
			if got := f.bannedUntil(check); !got.Equal(want) {
				t.Errorf("banned until %v, want %v", got, want)
			}
		})
	}
}

func TestNodesHearOfAnUnbanAndPutBackTheOtherBansByThemselves(t *testing.T) {
	t.Parallel()
	f := newCrashFixture(t)
	f.snapshot()
	const clients = 200
	client := func(i int) limiter.Check { return checkOf(fmt.Sprint(i), tenAMinute) }
	for i := range clients {
		f.ban(client(i), limiter.Day)
		f.spend(0, client(i), 1)
	}
	reads := f.commandCalls("hmget")
	f.unban(client(clients / 2))
	f.clock.Add(time.Second)
	f.eventually(func() bool { return f.commandCalls("hmget") >= reads+clients })
	f.must(f.nodes[0].Flush(t.Context())) // which waits for the answers

	f.crash()
	for i := range clients {
		f.eventually(func() bool {
			f.clock.Add(100 * time.Millisecond)
			return i == clients/2 || !f.bannedUntil(client(i)).IsZero()
		})
	}
	f.audit()
	if until := f.bannedUntil(client(clients / 2)); !until.IsZero() {
		t.Errorf("a lifted ban is back, until %v", until)
	}
}

func TestANodeStopsWatchingABanThatHasEnded(t *testing.T) {
	t.Parallel()
	f := newCrashFixture(t)
	check := checkOf("a", tenAMinute)
	check.Ban = time.Minute
	f.spend(0, check, 11)
	f.clock.Add(time.Minute)
	f.audit()
	f.must(f.nodes[0].Flush(t.Context()))

	runs := f.scriptRuns()
	f.audit()
	if more := f.scriptRuns() - runs; more > 0 {
		t.Errorf("an audit still runs %d scripts", more)
	}
}
