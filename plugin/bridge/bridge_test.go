package bridge

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"pgregory.net/rapid"

	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/facts"
)

// test/bridge runs the protocol against the real Lua. These tests play a Lua that misbehaves.

// A ticketer admits each request with its path as a ticket, and notes the tickets that come back.
type ticketer struct {
	mu       sync.Mutex
	finished []string
}

func (*ticketer) Needs() *facts.Needs { return &facts.Needs{Always: []facts.Fact{facts.Path}} }
func (*ticketer) Problems() error     { return nil }
func (*ticketer) Immediate() bool     { return false }

func (*ticketer) MaxWait() time.Duration { return 0 }

func (*ticketer) Begin(source facts.Source) engine.Request { return admission{source} }

func (e *ticketer) Finish(ticket string, reply facts.Source) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	told := []string{ticket, reply.Get(facts.ReplyStatus), reply.Get(facts.ReplyHead), reply.Get(facts.ReplyTail)}
	e.finished = append(e.finished, strings.TrimSpace(strings.Join(told, " ")))
	return nil
}

type admission struct{ facts.Source }

func (a admission) Decide(context.Context) (*engine.Verdict, error) {
	return &engine.Verdict{Ticket: a.Get(facts.Path)}, nil
}
func (admission) Resume(context.Context, bool) *engine.Verdict { return nil }
func (admission) End()                                         {}

func newFrontEnd(e engine.Engine, log io.Writer) *FrontEnd {
	never := context.Background()
	return New(engine.NewHost(engine.HostOptions{
		Name: "plugin", NewEngine: func([]byte) (engine.Engine, error) { return e, nil },
		Log: slog.New(slog.NewTextHandler(log, nil)), Relay: &engine.Relay{}, Metrics: prometheus.NewRegistry(),
		Draining: never, Parting: never, Aborting: never,
	}))
}

func encode(kind string, id, slot int64, values ...string) encoder {
	e := encoder(nil).list(3 + len(values)).text(kind).number(id).number(slot)
	for _, v := range values {
		e = e.text(v)
	}
	return e
}

func frame(messages ...encoder) string {
	all := slices.Concat(messages...)
	return fmt.Sprintf("%08x%s", len(all), all)
}

var configure = encode("config", 0, 1, "{}")

// A worker is Lua's end of a connection.
type worker struct {
	net.Conn
	heard bytes.Buffer
	ended bool
}

// connect returns a worker once the server has dealt with all that it sends.
func connect(f *FrontEnd, sends string) *worker {
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		f.Serve(bufio.NewReader(far), far, far)
	}()
	w := &worker{Conn: near}
	go func() {
		_, _ = io.Copy(&w.heard, near) // until either side hangs up
		w.ended = true
	}()
	w.send(sends)
	return w
}

func (w *worker) send(text string) {
	_, _ = io.WriteString(w, text) // the server may hang up halfway
	synctest.Wait()
}

func TestABadFrameEndsItsOwnConnectionOnly(t *testing.T) {
	for name, bad := range map[string]string{
		"no length":        "GET / HTTP/1.1\r\n",
		"oversized":        "7fffffff",
		"cut short":        frame(configure[:len(configure)-1]),
		"not a list":       frame(encoder(nil).text("decide")),
		"an unknown kind":  frame(encode("other", 1, 1)),
		"an unknown slot":  frame(encode("decide", 1, 9)),
		"a negative count": frame(encode("missed", 0, 0, "-1", "0", "0")),
		"a negative size":  frame(encode("body", 1, -1, "", "")),
		"a short ticket":   frame(configure, encode("finish", 1, 1, "x")),
		"one id twice":     frame(configure, slices.Repeat(finishWithLongBody(1, numbered(1, "/a")), 2)),
	} {
		synctest.Test(t, func(t *testing.T) {
			var log strings.Builder
			f := newFrontEnd(&ticketer{}, &log)
			good := connect(f, Greeting("plugin")+frame(configure))
			defer good.Close()
			w := connect(f, Greeting("plugin")+bad)
			good.send(frame(encode("decide", 1, 1, "path", "/still-served")))
			if !w.ended || !strings.Contains(log.String(), "malformed frame") ||
				!strings.Contains(good.heard.String(), "/still-served") {
				t.Errorf("%s: ended %v, the other heard %q, logged %q", name, w.ended, &good.heard, &log)
			}
		})
	}
}

func TestABridgeOfAnotherVersionIsToldOurs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		w := connect(newFrontEnd(&ticketer{}, &log), "BRDG plugin protocol 99\n")
		if !w.ended || w.heard.String() != Greeting("plugin") || !strings.Contains(log.String(), "protocol 99") {
			t.Errorf("ended %v, heard %q, logged %q", w.ended, &w.heard, &log)
		}
	})
}

// numbered returns a ticket as it is on the wire.
func numbered(serial uint64, ticket string) string {
	return string(binary.LittleEndian.AppendUint64(nil, serial)) + ticket
}

// finishWithLongBody returns the report of a reply of 8 bytes, which the server has to pull.
func finishWithLongBody(id int64, ticket string) encoder {
	finish := encode("finish", id, 1, ticket, "reply_status", "200", "reply_head_size", "4")
	return slices.Concat(encode("body", id, 8, "", "/no/such/file"), finish)
}

func TestEachTicketComesBackOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &ticketer{}
		f := newFrontEnd(e, io.Discard)
		f.tickets.lastSerial = 0
		w := connect(f, Greeting("plugin")+frame(configure, encode("decide", 1, 1, "path", "/finished")))
		w.send(frame(encode("decide", 2, 1, "path", "/died")))
		finish := encode("finish", 3, 1, numbered(1, "/finished"), "reply_status", "200")
		w.send(frame(finish))

		again := connect(f, Greeting("plugin")+frame(configure, finish))
		again.Close()
		w.Close()
		synctest.Wait()
		want := []string{"/finished 200", "/died"}
		if !slices.Equal(e.finished, want) {
			t.Errorf("finished %q, want %q", e.finished, want)
		}
	})
}

// A freezer is a socket whose writes stall, as those of a frozen server do.
type freezer struct {
	io.Writer
	thawAt time.Time
}

func (f freezer) Write(p []byte) (int, error) {
	if string(p) == frame() {
		time.Sleep(time.Until(f.thawAt))
	}
	return f.Writer.Write(p)
}

func TestAThawedServerTakesBackOnlyTheTicketsThatNoWorkerClaims(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &ticketer{}
		f := newFrontEnd(e, io.Discard)
		f.tickets.lastSerial = 0
		near, far := net.Pipe()
		go f.Serve(bufio.NewReader(far), freezer{Writer: io.Discard, thawAt: time.Now().Add(2 * luaPatience)}, far)
		w := &worker{Conn: near}
		w.send(Greeting("plugin") + frame(configure, encode("decide", 1, 1, "path", "/kept")))
		w.send(frame(encode("decide", 2, 1, "path", "/unanswered")))
		time.Sleep(luaPatience)
		w.Close()
		time.Sleep(2 * luaPatience)

		w = connect(f, Greeting("plugin")+frame(encode("hello", 0, 0, numbered(1, ""))))
		time.Sleep(claimTime)
		synctest.Wait()
		if !slices.Equal(e.finished, []string{"/unanswered"}) || f.host.Lost() != 1 {
			t.Errorf("finished %q, and lost %d", e.finished, f.host.Lost())
		}
		w.Close()
		synctest.Wait()
		if !slices.Equal(e.finished, []string{"/unanswered", "/kept"}) || f.host.Lost() != 2 {
			t.Errorf("after the worker's death: finished %q, and lost %d", e.finished, f.host.Lost())
		}
	})
}

func TestAnotherServersTicketsAreMissedUnlessTheyHaveComeBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFrontEnd(&ticketer{}, io.Discard)
		w := connect(f, Greeting("plugin")+frame(
			configure,
			encode("finish", 1, 1, numbered(1, "/before")),
			encode("hello", 0, 0, numbered(1, "")+numbered(2, "")+numbered(3, "")),
			encode("finish", 2, 1, numbered(2, "/after")),
			encode("hello", 0, 0, numbered(3, "")+numbered(4, "")),
		))
		workers := f.Workers()
		w.Close()
		synctest.Wait()
		if workers != 1 || f.host.Lost() != 2 {
			t.Errorf("%d workers have lost %d", workers, f.host.Lost())
		}
	})
}

func TestAReportIsSettledOnlyOnceItsBodyHasComeWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &ticketer{}
		f := newFrontEnd(e, io.Discard)
		report := Greeting("plugin") + frame(configure, finishWithLongBody(1, numbered(7, "/a")))
		broken := connect(f, report)
		broken.send(frame(encode("piece", 1, 0, "hea")))
		broken.Close()

		w := connect(f, report)
		defer w.Close()
		w.send(frame(encode("piece", 1, 0, "hea"), encode("piece", 1, 0, "dtail")))
		if !strings.Contains(w.heard.String(), "pull") || !slices.Equal(e.finished, []string{"/a 200 head tail"}) {
			t.Errorf("heard %q, finished %q", &w.heard, e.finished)
		}
	})
}

func TestAnIdleConnectionHearsHeartbeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := connect(newFrontEnd(&ticketer{}, io.Discard), Greeting("plugin"))
		defer w.Close()
		time.Sleep(time.Second)
		synctest.Wait()
		if want := Greeting("plugin") + strings.Repeat(frame(), 5); w.heard.String() != want {
			t.Errorf("heard %q", &w.heard)
		}
	})
}

func TestTextOfAnyLengthSurvivesTheWire(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var values []string
		length := rapid.OneOf(rapid.IntRange(0, 300), rapid.IntRange(twoBytes-40, twoBytes))
		for _, n := range rapid.SliceOfN(length, 0, 4).Draw(t, "lengths") {
			values = append(values, strings.Repeat("\xff", n))
		}
		d, m := decoder{rest: encode("decide", 1<<50, 7, values...)}, message{}
		err := d.next(&m)
		if err != nil || m.kind != "decide" || m.id != 1<<50 || m.slot != 7 || !slices.Equal(m.values, values) ||
			len(d.rest) > 0 {
			t.Fatalf("got %.40q, %v", m.values, err)
		}
	})
}

// FuzzServe gives the server arbitrary frames. It must come to their end, and take back every ticket.
func FuzzServe(f *testing.F) {
	for _, messages := range [][]encoder{
		{encode("decide", 1, 1, "path", "/a"), encode("finish", 2, 1, numbered(1, "/a"))},
		{encode("hello", 0, 0, numbered(1, "")), encode("decide", 1, 1), encode("missed", 0, 0, "1", "2", "3")},
		{finishWithLongBody(1, numbered(1, "/a")), encode("piece", 1, 0, "head")},
	} {
		f.Add([]byte(slices.Concat(configure, slices.Concat(messages...))))
	}
	nan := []byte{tagNumber, 0, 0, 0, 0, 0, 0, 0xf8, 0x7f}
	longest := []byte{0xff, 0xff, 0xff, 0xff, 0xff}
	f.Add(slices.Concat([]byte{tagList, 6, tagTrue, tagInt, 1, 0, 0, 0}, nan, []byte{tagFalse}, longest))
	f.Fuzz(func(t *testing.T, messages []byte) {
		c := newConn(newFrontEnd(&ticketer{}, io.Discard), io.Discard, io.NopCloser(nil))
		err := c.serve(bufio.NewReader(strings.NewReader(frame(messages))))
		if err == nil || len(c.waiting) > 0 || len(c.tickets.out) > 0 {
			t.Errorf("ended with %v, %d calls and %d tickets", err, len(c.waiting), len(c.tickets.out))
		}
	})
}
