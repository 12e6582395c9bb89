package pdk

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strings"
	"testing"

	pb "github.com/Kong/go-pdk/server/kong_plugin_protocol"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/facts"
)

// A kong answers PDK calls from a table, and records them.
type kong struct {
	replies map[string]message // by method, without "kong."; one that is missing gets an empty reply
	trips   []string           // the methods of each write, joined by spaces
	args    map[string][]byte  // of each method's last call
	unread  bytes.Buffer
}

func frame(m []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(nil, uint32(len(m))), m...)
}

func (k *kong) Write(p []byte) (int, error) {
	sent := bytes.NewBuffer(p)
	next := func() []byte { return bytes.Clone(sent.Next(int(binary.LittleEndian.Uint32(sent.Next(4))))) }
	var methods []string
	for sent.Len() > 0 {
		method := strings.TrimPrefix(string(next()), "kong.")
		k.unread.Write(frame(k.replies[method]))
		methods = append(methods, method)
		k.args[method] = next()
	}
	k.trips = append(k.trips, strings.Join(methods, " "))
	return len(p), nil
}

func newEvent(in io.Reader, out io.Writer) *event {
	h := engine.NewHost(
		engine.HostOptions{
			Log:      slog.New(slog.DiscardHandler),
			Relay:    &engine.Relay{},
			Metrics:  prometheus.NewRegistry(),
			Draining: context.Background(),
		},
	)
	return &event{conn: conn{in: bufio.NewReader(in), out: out}, frontEnd: New(h)}
}

func (k *kong) event() *event {
	k.args = map[string][]byte{}
	return newEvent(&k.unread, k)
}

func marshal(t testing.TB, m proto.Message) message {
	encoded, err := proto.Marshal(m)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func value(t testing.TB, v any) *structpb.Value {
	converted, err := structpb.NewValue(v)
	if err != nil {
		t.Fatal(err)
	}
	return converted
}

func TestFactsAreAskedForTogetherAndOnce(t *testing.T) {
	k := kong{replies: map[string]message{
		"nginx.get_ctx": marshal(
			t,
			value(t, map[string]any{"id": 1234567890123456, "username": "alice", "tags": []any{"a", "b"}}),
		),
		"nginx.get_var":    marshal(t, &pb.ByteString{V: []byte("a\xffb")}),
		"router.get_route": marshal(t, &pb.Route{Id: "id", Name: "name", CreatedAt: 1}),
	}}
	e := k.event()
	want := facts.Map{
		facts.ConsumerID:       "1234567890123456",
		facts.ConsumerUsername: "alice",
		facts.ConsumerCustomID: "",
		facts.ConsumerTags:     "a,b",
		facts.Header("X-Key"):  "a\xffb",
		facts.RouteID:          "id",
		facts.RouteName:        "name",
	}
	e.Prefetch([]facts.Fact{facts.ConsumerID, facts.ConsumerTags, facts.Header("X-Key"), facts.RouteName})
	for f, value := range want {
		if got := e.Get(f); got != value {
			t.Errorf("%s is %q, want %q", f, got, value)
		}
	}
	if e.Err() != nil || !slices.Equal(k.trips, []string{"nginx.get_ctx nginx.get_var router.get_route"}) {
		t.Errorf("asked %q: %v", k.trips, e.Err())
	}
}

func TestHeaderLinesAreFoundUnderEverySpelling(t *testing.T) {
	headers := value(t, map[string]any{"x-key": []any{"a", "b, c"}, "x_key": "d", "x-keys": "e"}).GetStructValue()
	k := kong{replies: map[string]message{"request.get_headers": marshal(t, headers)}}
	got := slices.Sorted(strings.Lines(k.event().Get(facts.HeaderLines("X-Key"))))
	if !slices.Equal(got, []string{"x-key:a\n", "x-key:b, c\n", "x_key:d\n"}) {
		t.Errorf("got %q", got)
	}
}

func TestARefusalIsOneWriteInGoPDKsTypes(t *testing.T) {
	long := strings.Repeat("x", 300)
	v := engine.Verdict{Status: 429, Message: "no", Audit: engine.Record{Key: "audit"}}
	v.Headers.Number("Retry-After", 12)
	v.Headers.Text("Long", long)
	v.Audit.Number("limit", 5)
	var k kong
	e := k.event()
	if err := errors.Join(e.Answer(&v), e.exchange()); err != nil || len(k.trips) != 1 {
		t.Fatalf("sent %q: %v", k.trips, err)
	}
	for method, want := range map[string]*pb.KV{
		"log.set_serialize_value": {K: "audit", V: value(t, map[string]any{"limit": 5})},
		"nginx.set_ctx": {K: "delayed_response", V: value(t, map[string]any{
			"status_code": 429,
			"content":     map[string]any{"message": "no"},
			"headers":     map[string]any{"Retry-After": "12", "Long": long},
		})},
	} {
		var got pb.KV
		if err := proto.Unmarshal(k.args[method], &got); err != nil || !proto.Equal(&got, want) {
			t.Errorf("%s got %v: %v", method, &got, err)
		}
	}
}

func TestAnUnusableReplyLeavesTheConnectionInStep(t *testing.T) {
	k := kong{replies: map[string]message{
		"nginx.get_ctx":    {0xff},
		"ctx.shared.get":   make(message, maxFrame+1),
		"request.get_path": marshal(t, text("/a")),
	}}
	e := k.event()
	e.Prefetch([]facts.Fact{facts.ConsumerID, facts.Shared("long"), facts.Path})
	err := e.Err()
	if err == nil || errors.Is(err, engine.ErrGone) || e.Get(facts.Shared("long")) != "" || e.Get(facts.Path) != "/a" {
		t.Errorf("error %v, the path %q", err, e.Get(facts.Path))
	}
}

func TestSharedValuesKeepTheirType(t *testing.T) {
	for want, stored := range map[string]any{
		`"7"`: "7", `7`: 7, `true`: true, `false`: false, `{"a":[1,"b"]}`: map[string]any{"a": []any{1, "b"}}, ``: nil,
	} {
		k := kong{replies: map[string]message{"ctx.shared.get": marshal(t, value(t, stored))}}
		got := k.event().Get(facts.Shared("name"))
		if got != want {
			t.Errorf("%#v is %q, want %q", stored, got, want)
		}
	}
}

func TestABodyIsReadOrSkippedInStep(t *testing.T) {
	for _, size := range []int{1, 200, 3 << 20} {
		for _, load := range []bool{true, false} {
			content := bytes.Repeat([]byte{'x'}, size)
			k := kong{replies: map[string]message{
				"request.get_raw_body": marshal(
					t,
					&pb.RawBodyResult{Kind: &pb.RawBodyResult_Content{Content: content}},
				),
				"request.get_path": marshal(t, text("/a")),
			}}
			e := k.event()
			e.fetchBody()
			if load {
				got, err := e.Body().Load(engine.Wait{})
				if err != nil || got != string(content) {
					t.Errorf("loaded %d of %d bytes: %v", len(got), size, err)
				}
			}
			if e.Body().Size != size || e.Get(facts.Path) != "/a" {
				t.Errorf("after %d of %d bytes the path is %q", e.Body().Size, size, e.Get(facts.Path))
			}
		}
	}
}

func TestAnOversizedCommandIsRefusedUnread(t *testing.T) {
	err := newEvent(strings.NewReader("\xff\xff\xff\xff"), io.Discard).next(&pb.RpcCall{})
	if !errors.Is(err, errFrameTooLarge) {
		t.Errorf("got %v", err)
	}
}

// FuzzReplies gives every kind of fact arbitrary bytes as its reply. However that is judged, the next
// reply must be read whole.
func FuzzReplies(f *testing.F) {
	f.Add([]byte(marshal(f, value(f, map[string]any{"id": 1, "tags": []any{"a", []any{"b"}}}))))
	f.Add([]byte(marshal(f, value(f, map[string]any{"x": []any{"a"}}).GetStructValue())))
	f.Add([]byte(marshal(f, &pb.UriCapturesResult{Unnamed: [][]byte{{1}}, Named: map[string][]byte{"a": {2}}})))
	f.Fuzz(func(t *testing.T, reply []byte) {
		for _, fact := range []facts.Fact{
			facts.ConsumerID, facts.RouteID, facts.RouteEntity, facts.Token, facts.IP,
			facts.Shared("x"), facts.HeaderLines("x"), facts.Capture("1"), facts.ReplyStatus,
		} {
			e := newEvent(bytes.NewReader(slices.Concat(frame(reply), frame(marshal(t, text("/a"))))), io.Discard)
			e.Prefetch([]facts.Fact{fact, facts.Path})
			if e.Get(facts.Path) != "/a" {
				t.Fatalf("lost step after %s: %v", fact, e.Err())
			}
		}
		replies := slices.Concat(frame(nil), frame(nil), frame(reply), frame(marshal(t, text("/a"))))
		e := newEvent(bytes.NewReader(replies), io.Discard)
		e.fetchBody()
		if e.Get(facts.Path) != "/a" {
			t.Fatalf("lost step after the body: %v", e.Err())
		}
	})
}
