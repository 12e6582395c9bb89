package redisconn_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/test/redistest"
)

func TestConcurrentCallsSharePipelinesAndGetTheirOwnReplies(t *testing.T) {
	t.Parallel()
	c := connect(t, redisconn.Options{Addr: redistest.New(t, redistest.Options{}).Addr()}, patient)
	c.expectOK("{first}")
	var wg sync.WaitGroup
	for i := range 200 {
		wg.Go(func() {
			for range 10 {
				if key := fmt.Sprintf("{%d}", i); c.call(key).Reply != key {
					t.Errorf("%s did not get its reply", key)
				}
			}
		})
	}
	wg.Wait()
	if c.calls != 2001 || c.roundTrips > c.calls/2 {
		t.Errorf("%d calls in %d round trips, want 2001 in far fewer", c.calls, c.roundTrips)
	}
}

func TestRoutineFailuresReachNoCaller(t *testing.T) {
	t.Parallel()
	server := redistest.New(t, redistest.Options{})
	c := connect(t, redisconn.Options{Addr: server.Addr()}, patient)
	c.expectOK("{k}")
	must(t, server.Client().ScriptFlush(t.Context()).Err())
	c.expectOK("{k}")
	must(t, server.Client().ClientKillByFilter(t.Context(), "TYPE", "normal").Err())
	c.expectOK("{k}")
	must(t, server.Restart())
	c.expectOK("{k}")
	c.expectChanges()
}

func TestAnOutageIsReportedOnceWithItsCause(t *testing.T) {
	t.Parallel()
	demote := fmt.Sprint("REPLICAOF 127.0.0.1 ", redistest.FreePort())
	words := func(command string) (all []any) {
		for word := range strings.FieldsSeq(command) {
			all = append(all, word)
		}
		return all
	}
	for _, tc := range []struct {
		name        string
		cause       redisconn.Cause
		begin, undo string
	}{
		{"full", redisconn.CauseOOM, "CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0"},
		{"demoted", redisconn.CauseReadOnly, demote, "REPLICAOF NO ONE"},
		{
			"short of replicas", redisconn.CauseReadOnly,
			"CONFIG SET min-replicas-to-write 1", "CONFIG SET min-replicas-to-write 0",
		},
		{"password changed", redisconn.CauseAuth, "ACL SETUSER app resetpass >new", "ACL SETUSER app >old"},
		{"scripts forbidden", redisconn.CauseAuth, "ACL SETUSER app -@scripting", "ACL SETUSER app +@all"},
		{"a script's command forbidden", redisconn.CauseAuth, "ACL SETUSER app -hset", "ACL SETUSER app +@all"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			server := redistest.New(t, redistest.Options{Config: []string{"user app on >old ~* +@all"}})
			c := connect(t, redisconn.Options{Addr: server.Addr(), Username: "app", Password: "old"}, patient)
			must(t, server.Client().Do(t.Context(), words(tc.begin)...).Err())
			c.expectFailure("{k}", tc.cause)
			if c.expectFailure("{k}", tc.cause).Sent {
				t.Error("a call was sent although the breaker is open")
			}
			must(t, server.Client().Do(t.Context(), words(tc.undo)...).Err())
			c.awaitOK("{k}")
			c.expectChanges(server.Addr()+" "+string(tc.cause), server.Addr()+" up")
		})
	}
}

func TestAnUntrustedCertificateIsNamed(t *testing.T) {
	t.Parallel()
	cert, err := redistest.NewCertificate(t.TempDir())
	must(t, err)
	addr := redistest.New(t, redistest.Options{Cert: cert}).Addr()
	connect(t, redisconn.Options{Addr: addr, TLS: true}, patient).expectFailure("{k}", redisconn.CauseTLS)
	connect(t, redisconn.Options{Addr: addr, TLS: true, SkipVerify: true}, patient).expectOK("{k}")
}

func TestAnotherProgramsKeyFailsAlone(t *testing.T) {
	t.Parallel()
	server := redistest.New(t, redistest.Options{})
	must(t, server.Client().Set(t.Context(), "{taken}", "text", 0).Err())
	c := connect(t, redisconn.Options{Addr: server.Addr()}, patient)
	c.expectFailure("{taken}", redisconn.CauseWrongType)
	c.expectOK("{k}")
	c.expectChanges()
}

func TestCallersLeaveASilentServer(t *testing.T) {
	t.Parallel()
	proxy := redistest.NewProxy(t, redistest.New(t, redistest.Options{}))
	c := connect(t, redisconn.Options{Addr: proxy.Addr()}, time.Hour)
	c.expectOK("{k}")
	proxy.Lose(redistest.Silence)

	call := &redisconn.Call{Script: echo, Keys: []string{"{k}"}, Args: []string{""}}
	interrupt := func(ctx context.Context, how func()) {
		var caller sync.WaitGroup
		defer caller.Wait()
		defer how()
		lost := proxy.Lost()
		caller.Go(func() { c.Do(ctx, call) })
		eventually(t, "the reply is lost", func() bool { return proxy.Lost() > lost })
	}
	ctx, cancel := context.WithCancel(t.Context())
	interrupt(ctx, cancel)
	if call.Err == nil || !call.Sent {
		t.Errorf("when its context ends: error %v, sent %v", call.Err, call.Sent)
	}
	c.Do(ctx, call)
	if call.Err == nil || call.Sent {
		t.Errorf("after its context has ended: error %v, sent %v", call.Err, call.Sent)
	}
	interrupt(context.Background(), func() { c.Close() })
	if call.Err == nil || !call.Sent {
		t.Errorf("when the client is closed: error %v, sent %v", call.Err, call.Sent)
	}
}

func TestACallWhoseReplyWasLostStaysSentWhenItsRetryIsRefused(t *testing.T) {
	t.Parallel()
	server := redistest.New(t, redistest.Options{})
	proxy := redistest.NewProxy(t, server)
	c := connect(t, redisconn.Options{Addr: proxy.Addr()}, patient)
	c.expectOK("{k}")
	proxy.Lose(redistest.HangUp)
	c.record(func() {
		c.afterRoundTrip = func() {
			proxy.Lose(redistest.NoLoss)
			server.Client().ConfigSet(t.Context(), "maxmemory", "1")
		}
	})
	if !c.expectFailure("{k}", redisconn.CauseOOM).Sent {
		t.Error("the call ran, but is not marked as sent")
	}
}

func TestConnectionsToADemotedPrimaryAreReplacedAtOnce(t *testing.T) {
	t.Parallel()
	old, promoted := redistest.New(t, redistest.Options{}), redistest.New(t, redistest.Options{})
	name := redistest.NewProxy(t, old)
	c := connect(t, redisconn.Options{Addr: name.Addr()}, patient)
	c.expectOK("{k}")
	name.Retarget(promoted)
	must(t, old.Client().Do(t.Context(), "REPLICAOF", "127.0.0.1", redistest.FreePort()).Err())
	c.expectOK("{k}")
	c.expectChanges()
}

func TestAProxyGetsOnlyAuthAndScripts(t *testing.T) {
	t.Parallel()
	proxy := redistest.NewProxy(t, redistest.New(t, redistest.Options{Password: "secret"}))
	proxy.Refuse("hello", "client", "select", "script", "command", "ping")
	connect(
		t,
		redisconn.Options{Addr: proxy.Addr(), Proxied: true, Password: "secret", Database: 2},
		patient,
	).expectOK("{k}")
}

func TestKeyPrefixHoldsTheDatabaseWhereThereIsOnlyOne(t *testing.T) {
	for _, tc := range []struct {
		opts redisconn.Options
		want string
	}{
		{redisconn.Options{Addr: "a:1", Database: 2}, "rl:v1:"},
		{redisconn.Options{SentinelAddrs: []string{"a:1"}, Proxied: true, Database: 2}, "rl:v1:"},
		{redisconn.Options{ClusterAddrs: []string{"a:1"}}, "rl:v1:"},
		{redisconn.Options{ClusterAddrs: []string{"a:1"}, Database: 2}, "rl:v1:db2:"},
		{redisconn.Options{Addr: "a:1", Proxied: true, Database: 2}, "rl:v1:db2:"},
	} {
		if got := tc.opts.KeyPrefix("rl", "v1"); got != tc.want {
			t.Errorf("%#v: %q, want %q", tc.opts, got, tc.want)
		}
	}
}

func TestAScriptsOwnErrorFailsThatCallAlone(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		source, key string
		cause       redisconn.Cause
		sent        bool
	}{
		"a forbidden command": {`return redis.call('LLEN', KEYS[1])`, "{k}", redisconn.CauseAuth, true},
		"a forbidden key":     {`return ''`, "{secret}", redisconn.CauseAuth, false},
		"a corrupt value":     {`return struct.unpack('>dd', 'short')`, "{k}", redisconn.CauseScript, true},
		"an error reply":      {`return redis.error_reply('unreadable')`, "{k}", redisconn.CauseOther, true},
		"no reply":            {`return nil`, "{k}", redisconn.CauseOther, true},
	} {
		t.Run(name, func(t *testing.T) {
			server := redistest.New(t, redistest.Options{Config: []string{"user app on >pw ~{k}* +@all -llen"}})
			c := connect(t, redisconn.Options{Addr: server.Addr(), Username: "app", Password: "pw"}, patient)
			for range 5 {
				call := &redisconn.Call{Script: redisconn.NewScript("bad", tc.source), Keys: []string{tc.key}}
				c.Do(t.Context(), call)
				err, ok := errors.AsType[*redisconn.Error](call.Err)
				if !ok || err.Cause != tc.cause || err.Outage() || call.Sent != tc.sent {
					t.Fatalf("error %v, sent %v; want the call's own %s, sent %v",
						call.Err, call.Sent, tc.cause, tc.sent)
				}
				c.expectOK("{k}")
			}
			c.expectChanges()
		})
	}
}

func TestKeysInSeveralSlotsFailAloneWithAdvice(t *testing.T) {
	t.Parallel()
	c := connect(t, redisconn.Options{Addr: redistest.NewShardedEndpoint(t).Addr()}, patient)
	if call := c.call("{a}", "{b}"); call.Sent || !strings.Contains(fmt.Sprint(call.Err), "connection_is_proxied") {
		t.Errorf("error %v, sent %v", call.Err, call.Sent)
	}
	c.expectOK("{a}")
	c.expectChanges()
}

func TestAnUnknownErrorThatEveryCallGetsIsAnOutage(t *testing.T) {
	t.Parallel()
	server := redistest.New(t, redistest.Options{})
	c := connect(t, redisconn.Options{Addr: server.Addr(), Database: 99}, patient)
	c.expectFailure("{k}", redisconn.CauseOther)
	c.expectChanges(server.Addr() + " other")
}

func TestUnusableOptionsAreAnOutageAndConnectToNothing(t *testing.T) {
	t.Parallel()
	server := redistest.New(t, redistest.Options{})
	proxy := redistest.NewProxy(t, server)
	for _, opts := range []redisconn.Options{
		{Addr: proxy.Addr()},
		{ClusterAddrs: []string{proxy.Addr()}},
		{SentinelAddrs: []string{proxy.Addr()}, SentinelMaster: "m"},
	} {
		opts.Unusable = "the password is missing"
		c := connect(t, opts, patient)
		call := c.expectFailure("{k}", redisconn.CauseConfig)
		if call.Sent || !strings.Contains(call.Err.Error(), opts.Unusable) {
			t.Errorf("%s: error %v, sent %v", opts, call.Err, call.Sent)
		}
		c.expectChanges(opts.String() + " config")
	}
	if n := proxy.Accepted(); n > 0 {
		t.Errorf("%d connections were opened", n)
	}
}

func TestASlowServerIsAnOutageUntilItIsQuickAgain(t *testing.T) {
	t.Parallel()
	proxy := redistest.NewProxy(t, redistest.New(t, redistest.Options{}))
	c := connect(t, redisconn.Options{Addr: proxy.Addr(), ReadTimeout: 3 * time.Second}, patient)
	c.expectOK("{k}")

	proxy.Delay(c.Options().SlowAfter() + 10*time.Millisecond)
	for range 3 {
		c.expectOK("{k}")
	}
	c.expectFailure("{k}", redisconn.CauseSlow)
	proxy.Delay(0)
	c.awaitOK("{k}")
	c.expectChanges(proxy.Addr()+" slow", proxy.Addr()+" up")
}
