package llm_test

import (
	"bytes"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"rate-limiting-go/plugin/llm"
	"rate-limiting-go/plugin/llm/llmtest"
)

func open(header map[string]string) *llm.Reader {
	return llm.NewReader(func(name string) string { return header[name] })
}

func read(header map[string]string, chunks ...[]byte) llm.Tokens {
	r := open(header)
	for _, chunk := range chunks {
		r.Feed(chunk)
	}
	return r.Close()
}

func readString(body string) llm.Tokens { return read(nil, []byte(body)) }

func final(input, output int64) llm.Tokens {
	return llm.Tokens{Input: input, Output: output, Final: true}
}

func everyReply() []llmtest.Reply {
	replies := slices.Clone(llmtest.Replies)
	for i, reply := range llmtest.Replies {
		replies = append(replies, llmtest.Compress(reply, llmtest.Codings[i%len(llmtest.Codings)]))
	}
	return replies
}

// stride is the distance between the places at which a reply is cut. A decompressor is slow to start.
func stride(reply llmtest.Reply) int {
	if reply.Header["content-encoding"] != "" {
		return 13
	}
	return 1
}

func Example() {
	header := map[string]string{"content-type": "application/json"}
	r := llm.NewReader(func(name string) string { return header[name] })
	r.Feed([]byte(`{"content":[{"text":"Hi"}],"usage":{"input_tok`))
	r.Feed([]byte(`ens":12,"output_tokens":3}}`))
	fmt.Printf("%+v\n", r.Close())
	// Output: {Input:12 Output:3 Final:true}
}

func TestEachFormatIsReadHoweverItIsSplit(t *testing.T) {
	for _, reply := range everyReply() {
		t.Run(reply.Name, func(t *testing.T) {
			body, want := reply.Body(), final(reply.Input, reply.Output)
			for i := 0; i <= len(body); i += stride(reply) {
				if got := read(reply.Header, body[:i], body[i:]); got != want {
					t.Fatalf("split at %d: got %+v, want %+v", i, got, want)
				}
			}
			if got := read(reply.Header, slices.Collect(slices.Chunk(body, 1))...); got != want {
				t.Errorf("byte by byte: got %+v, want %+v", got, want)
			}
		})
	}
}

func TestAReplyCutAnywhereIsExactOrEstimated(t *testing.T) {
	for _, reply := range everyReply() {
		body := reply.Body()
		for i := 0; i < len(body); i += stride(reply) {
			got := read(reply.Header, body[:i])
			if got.Final && got != final(reply.Input, reply.Output) || !got.Final && got.Output < 1 {
				t.Fatalf("%s cut at %d: got %+v", reply.Name, i, got)
			}
		}
	}
}

func TestAGapAnywhereLeavesAReplyExactOrEstimated(t *testing.T) {
	for _, reply := range llmtest.Replies {
		body := reply.Body()
		for from := range body {
			for _, size := range []int{1, 40, 300} {
				to := min(from+size, len(body))
				r := open(reply.Header)
				r.Feed(body[:from])
				r.Skip(int64(to - from))
				r.Feed(body[to:])
				r.End()
				if got := r.Close(); got.Final && got != final(reply.Input, reply.Output) || !got.Final && got.Output < 1 {
					t.Fatalf("%s without bytes %d to %d: got %+v", reply.Name, from, to, got)
				}
			}
		}
	}
}

func TestAnEventStreamIsReadOnAfterAGap(t *testing.T) {
	text := llmtest.ChatText(`"word"`)
	for end, want := range map[string]llm.Tokens{llmtest.ChatEnd(5, 900): final(5, 900), "": {Output: 99}} {
		r := open(nil)
		r.Feed([]byte(strings.Repeat(text, 9)))
		r.Skip(int64(90 * len(text)))
		r.Feed([]byte("\n\n" + end))
		if got := r.Close(); got.Final != want.Final || got.Input != want.Input || got.Output < want.Output-1 || got.Output > want.Output {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestUsageAtTheEndOfABodyIsFoundAfterAGap(t *testing.T) {
	const counts = `"usage": {"prompt_tokens": 7, "details": [{"a": "}\\\"]"}]}, "model": "m\\"}`
	for name, c := range map[string]struct {
		tail       string
		ends, want bool
	}{
		"an object":        {strings.Repeat("0.25, ", 2000) + `1]}], ` + counts + "\n", true, true},
		"an array":         {`text"}, {` + counts + "\n]", true, true},
		"inside a string":  {`\", \"usage\": {\"prompt_tokens\": 7}}"}`, true, false},
		"a tool's input":   {`"input": {"a": 1, ` + counts + `}]}`, true, false},
		"cut at that spot": {`"input": {"a": 1, ` + counts, false, false},
	} {
		r := open(nil)
		r.Feed([]byte(`{"data": [`))
		r.Skip(1 << 20)
		for chunk := range slices.Chunk([]byte(c.tail), 1000) {
			r.Feed(chunk)
		}
		if c.ends {
			r.End()
		}
		if got := r.Close(); c.want && got != final(7, 0) || !c.want && (got.Final || got.Output < 1<<18) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestWhatIsFinalAndWhatIsEstimated(t *testing.T) {
	const (
		start   = `data: {"message":{"usage":{"input_tokens":500,"output_tokens":1}}}` + "\n\n"
		text    = `data: {"delta":{"type":"text_delta","text":"sixteen letters."}}` + "\n\n"
		total   = `data: {"usage":{"output_tokens":3}}` + "\n\n"
		running = `data: {"choices":[{"delta":{"content":"a"},"finish_reason":null}],"usage":{"prompt_tokens":9,"completion_tokens":7}}` + "\n\n"
	)
	for name, c := range map[string]struct {
		body string
		want llm.Tokens
	}{
		"empty":                         {"", llm.Tokens{Output: 1}},
		"unknown JSON":                  {`{"answer":"` + strings.Repeat("a", 387) + `"}`, llm.Tokens{Output: 100}},
		"a stream without usage":        {strings.Repeat(llmtest.ChatText(`"word"`), 50) + "data: [DONE]\n\n", llm.Tokens{Output: 50}},
		"cut inside the text":           {`{"choices":[{"message":{"content":"` + strings.Repeat("a", 400), llm.Tokens{Output: 100}},
		"only the opening counts":       {start + text + text, llm.Tokens{Input: 500, Output: 8}},
		"text after the counts":         {start + total + text + text, llm.Tokens{Input: 500, Output: 8}},
		"totals replace each other":     {start + total + text + total, final(500, 3)},
		"running counts, cut":           {running, llm.Tokens{Input: 9, Output: 7}},
		"running counts, done":          {running + "data: [DONE]\n\n", final(9, 7)},
		"cached tokens given twice":     {`{"usage":{"prompt_tokens":100,"cache_read_input_tokens":80,"completion_tokens":2}}`, final(100, 2)},
		"whole numbers as floats":       {`{"usage":{"prompt_tokens":12.0,"completion_tokens":1e2}}`, final(12, 100)},
		"data on several lines":         {"data: {\"usage\":\ndata: {\"prompt_tokens\":4}}\n\n", final(4, 0)},
		"a byte order mark and bare CR": {"\uFEFFdata:{\"a\":\r\rdata:{\"usage\":{\"prompt_tokens\":4}}\r\r", final(4, 0)},
		"usage in a comment":            {`: {"usage":{"prompt_tokens":4}}` + "\n\n", llm.Tokens{Output: 9}},
	} {
		if got := readString(c.body); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestABadCountIsNotBelieved(t *testing.T) {
	for _, count := range []string{"-5", "1000000001", "1e400", strings.Repeat("9", 100), "1.5", `"7"`, "NaN", "true", "[7]", "{}"} {
		got := readString(`{"content":"eight by","usage":{"input_tokens":20,"output_tokens":` + count + `}}`)
		if want := (llm.Tokens{Input: 20, Output: 2}); got != want {
			t.Errorf("%s in the body: got %+v, want %+v", count, got, want)
		}
		got = read(map[string]string{"x-amzn-bedrock-input-token-count": "20", "x-amzn-bedrock-output-token-count": count}, []byte(`{"a":12}`))
		if want := (llm.Tokens{Output: 2}); got != want {
			t.Errorf("%s in a header: got %+v, want %+v", count, got, want)
		}
	}
}

func TestABodyThatCannotBeReadIsEstimatedFromItsLength(t *testing.T) {
	body := []byte(`{"usage":{"prompt_tokens":0,"output_tokens":0} }`)
	for _, header := range []map[string]string{
		{"content-type": "text/plain"}, // a transcript, say: the model wrote all of it
		{"content-type": "application/vnd.amazon.eventstream"},
		{"content-encoding": "compress"},
		{"content-encoding": "gzip"}, // which it is not
	} {
		if got, want := read(header, body), (llm.Tokens{Output: 12}); got != want {
			t.Errorf("%v: got %+v, want %+v", header, got, want)
		}
	}
}

func TestMemoryDoesNotGrowWithTheReply(t *testing.T) {
	const size = 10 << 20
	for name, c := range map[string]struct{ head, middle, tail string }{
		"one string":   {`{"content":"`, `some \"text\" and more of it, for a while longer`, `","usage":{"input_tokens":1,"output_tokens":2}}`},
		"one key":      {`{"`, "key", `":0,"usage":{"input_tokens":1,"output_tokens":2}}`},
		"many events":  {"", llmtest.ChatText(`"word"`), llmtest.ChatEnd(1, 2)},
		"deep nesting": {"data: ", "[        ", "\n\n" + llmtest.ChatEnd(1, 2)},
	} {
		middle := bytes.Repeat([]byte(c.middle), 1000)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		r := open(nil)
		r.Feed([]byte(c.head))
		for range size / len(middle) {
			r.Feed(middle)
		}
		r.Feed([]byte(c.tail))
		got := r.Close()
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; got != final(1, 2) || allocated > 64<<10 {
			t.Errorf("%s: got %+v and allocated %d bytes", name, got, allocated)
		}
	}
}

func TestDecompressionStopsAt256MiB(t *testing.T) {
	// A gzip body may be several gzip streams in a row. This one expands to 100 GiB.
	head := llmtest.Compress(llmtest.Reply{Chunks: []string{`{"content":"`}}, "gzip")
	mebibyte := llmtest.Compress(llmtest.Reply{Chunks: []string{strings.Repeat("a", 1<<20)}}, "gzip").Body()
	r := open(head.Header)
	r.Feed(head.Body())
	for range 100 << 10 {
		r.Feed(mebibyte)
	}
	if got, want := r.Close(), (llm.Tokens{Output: llm.MaxCount}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func BenchmarkReader(b *testing.B) {
	stream := llmtest.Reply{Name: "stream", Chunks: append(slices.Repeat([]string{llmtest.ChatText(`" word"`)}, 200), llmtest.ChatEnd(1, 200))}
	whole := llmtest.Reply{Name: "whole", Chunks: []string{
		`{"content":[{"text":"` + strings.Repeat(`A sentence of ordinary length, with a \"quotation\" in it.\n`, 1000) + `"}],"usage":{"input_tokens":1}}`,
	}}
	for _, reply := range []llmtest.Reply{stream, whole, llmtest.Compress(stream, "gzip"), llmtest.Replies[0]} {
		b.Run(reply.Name, func(b *testing.B) {
			body := reply.Body()
			b.SetBytes(int64(len(body)))
			b.ReportAllocs()
			for b.Loop() {
				if !read(reply.Header, body).Final {
					b.Fatal("found no usage")
				}
			}
		})
	}
}
