package kong_test

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	pb "github.com/Kong/go-pdk/server/kong_plugin_protocol"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"rate-limiting-go/plugin/kong"
	"rate-limiting-go/plugin/kong/kongtest"
)

func TestExitIsWhatGoPDKWouldSend(t *testing.T) {
	long := strings.Repeat("x", 300)
	for contentType, want := range map[string]struct{ body, contentType string }{
		"text/plain":             {`{"message":"say \"no\"\n"}`, "application/json; charset=utf-8"},
		"application/grpc+proto": {"say \"no\"\n", ""},
	} {
		var k kongtest.Kong
		var h kong.Headers
		h.AddInt("Retry-After", 12)
		h.Add("Long", long)
		e := k.Access()
		e.Exit(429, "say \"no\"\n", contentType, &h)
		e.End()

		var got pb.ExitArgs
		if err := proto.Unmarshal(k.Args["response.exit"], &got); err != nil {
			t.Fatal(err)
		}
		headers := map[string]string{"Content-Type": ""}
		for name, value := range got.GetHeaders().GetFields() {
			headers[name] = value.GetStringValue()
		}
		if got.GetStatus() != 429 || string(got.GetBody()) != want.body || !slices.Equal(k.Trips, []string{"response.exit"}) ||
			!maps.Equal(headers, map[string]string{"Retry-After": "12", "Long": long, "Content-Type": want.contentType}) {
			t.Errorf("%s: sent %v in %q", contentType, &got, k.Trips)
		}
	}
}

func TestTextNeedNotBeUTF8(t *testing.T) {
	k := kongtest.Kong{Replies: map[string]proto.Message{"nginx.get_var": &pb.ByteString{V: []byte("a\xffb")}}}
	e, got := k.Access(), ""
	e.AskVar("http_x", &got)
	if err := e.Wait(); err != nil || got != "a\xffb" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestHeaderValuesAreFoundUnderEverySpelling(t *testing.T) {
	headers, err := structpb.NewStruct(map[string]any{"x-key": []any{"a", "b, c"}, "x_key": "d", "x-keys": "e"})
	if err != nil {
		t.Fatal(err)
	}
	k := kongtest.Kong{Replies: map[string]proto.Message{"request.get_headers": headers}}
	var got []string
	e := k.Access()
	e.AskHeaderValues(kong.HeaderVar("X-Key"), &got)
	err = e.Wait()
	if slices.Sort(got); err != nil || !slices.Equal(got, []string{"a", "b, c", "d"}) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAnUnusableReplyLeavesTheConnectionInStep(t *testing.T) {
	for name, reply := range map[string]proto.Message{
		"oversized": &pb.ByteString{V: make([]byte, kong.MaxFrame)},
		"malformed": &pb.ByteString{V: []byte{0xff}},
	} {
		k := kongtest.Kong{Replies: map[string]proto.Message{"client.get_consumer": reply, "request.get_path": &pb.String{V: "/a"}}}
		e, path := k.Access(), ""
		e.Ask("kong.client.get_consumer", nil, &pb.Consumer{})
		e.AskText("kong.request.get_path", nil, &path)
		if err := e.Wait(); err == nil || e.Over() || path != "/a" {
			t.Errorf("%s: error %v, over %v, the next reply %q", name, err, e.Over(), path)
		}
	}
}

func reading(input []byte) *kong.Conn {
	return kong.NewConn(struct {
		io.Reader
		io.Writer
	}{bytes.NewReader(input), io.Discard})
}

func TestAnOversizedCommandIsRefusedUnread(t *testing.T) {
	if err := reading([]byte{0xff, 0xff, 0xff, 0xff}).Next(&pb.RpcCall{}); !errors.Is(err, kong.ErrFrameTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestAHoldKeepsKongListening(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var k kongtest.Kong
		start := time.Now()
		if waited, err := k.Access().Hold(70*time.Second, nil); !waited || err != nil || time.Since(start) != 70*time.Second || len(k.Trips) != 4 {
			t.Errorf("waited %v for %v with the calls %q: %v", waited, time.Since(start), k.Trips, err)
		}
		release := make(chan struct{})
		time.AfterFunc(time.Second, func() { close(release) })
		if waited, err := k.Access().Hold(time.Hour, release); waited || err != nil || time.Since(start) != 71*time.Second {
			t.Errorf("once released: waited %v until %v: %v", waited, time.Since(start), err)
		}
	})
}

// FuzzConn feeds a connection arbitrary bytes as commands and replies. It must come to their end
// without a panic, and never produce more text than it was given.
func FuzzConn(f *testing.F) {
	event := kongtest.Frame(&pb.RpcCall{Sequence: 7, Call: &pb.RpcCall_CmdHandleEvent{CmdHandleEvent: &pb.CmdHandleEvent{EventName: "access"}}})
	headers, _ := structpb.NewStruct(map[string]any{"x": []any{"a", []any{"b"}}})
	f.Add(slices.Concat(event, kongtest.Frame(&pb.Consumer{Id: "id"}), kongtest.Frame(&pb.String{V: "a, b"}), kongtest.Frame(headers), event))
	f.Add(slices.Concat(event, []byte{0, 0, 0x30, 0, 1}))
	f.Add([]byte{1, 0, 0})
	f.Fuzz(func(t *testing.T, input []byte) {
		conn, produced := reading(input), 0
		for call := (&pb.RpcCall{}); conn.Next(call) == nil; {
			var text string
			var values []string
			e := conn.Event(call)
			e.Ask("kong.client.get_consumer", nil, &pb.Consumer{})
			e.AskVar("http_x", &text)
			e.AskHeaderValues("http_x", &values)
			_ = e.Wait()
			e.End()
			if produced += 4 + len(text) + len(strings.Join(values, "")); produced > len(input) {
				t.Fatalf("read %d bytes out of %d", produced, len(input))
			}
		}
	})
}
