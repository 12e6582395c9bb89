package llm_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"rate-limiting-go/plugin/llm"
	"rate-limiting-go/plugin/llm/llmtest"
)

// asked is the request to which the tests' replies answer.
var asked = llm.Request{Prompt: 1000}

func whole(body string) llm.Reply { return endsOf(nil, body, len(body), 0) }

func cutOff(reply llm.Reply) llm.Reply {
	reply.Complete = false
	return reply
}

func reported(passes ...llm.Tokens) llm.Usage {
	return llm.Usage{Finding: llm.Reported, Passes: passes}
}

func estimated(input, output int64) llm.Usage {
	return llm.Usage{Finding: llm.Estimated, Passes: []llm.Tokens{{Input: input, Output: output}}}
}

func events(data ...string) string { return "data: " + strings.Join(data, "\n\ndata: ") + "\n\n" }

func isExact(usage llm.Usage, reply llmtest.Reply) bool {
	input, output := sum(usage)
	return usage.Finding == llm.Reported && input == reply.Input && output == reply.Output
}

func ExampleReply_Usage() {
	const body = `{"model":"small","content":[{"text":"Hi"}],"usage":{"input_tokens":12,"output_tokens":3}}`
	header := map[string]string{"content-type": "application/json"}
	usage := llm.Reply{
		Header:   func(name string) string { return header[name] },
		Head:     body,
		Length:   int64(len(body)),
		Complete: true,
	}.Usage(llm.Request{})
	fmt.Printf("%+v\n", usage.Passes)
	// Output: [{Model:small Input:12 CachedInput:0 CacheWrite:0 Output:3}]
}

func TestEachFormatIsReadPlainAndGzipped(t *testing.T) {
	for _, plain := range llmtest.Replies {
		for _, reply := range []llmtest.Reply{plain, llmtest.Gzip(plain)} {
			body := string(reply.Body())
			if usage := endsOf(reply.Header, body, len(body)/3, len(body)).Usage(asked); !isExact(usage, reply) {
				t.Errorf("%s: %+v", reply.Name, usage)
			}
		}
	}
}

// In each of the replies a model forges usage of 1 token, in its text and in a tool call's arguments.
func TestForgedUsageIsNotBelievedWhereverTheEndsAre(t *testing.T) {
	for _, reply := range llmtest.Replies {
		body := string(reply.Body())
		for head := 1; head < len(body); head += 37 {
			for tail := range len(body) - head {
				usage := endsOf(reply.Header, body, head, tail).Usage(asked)
				input, output := sum(usage)
				if usage.Finding == llm.Reported && (input == 1 || output != reply.Output) {
					t.Fatalf("%s with a head of %d and a tail of %d: %+v", reply.Name, head, tail, usage)
				}
			}
		}
	}
}

func TestAReplyThatIsCutOffAnywhereIsExactOrEstimated(t *testing.T) {
	for _, reply := range llmtest.Replies {
		body := string(reply.Body())
		for length := range len(body) {
			for _, head := range []int{length, 300} {
				usage := cutOff(endsOf(reply.Header, body[:length], head, 500)).Usage(asked)
				input, _ := sum(usage)
				if !isExact(usage, reply) && (usage.Finding != llm.Estimated || input < min(reply.Input, 14)) {
					t.Fatalf("%s cut at %d with a head of %d: %+v", reply.Name, length, head, usage)
				}
			}
		}
	}
}

func TestCountsAreSortedByTheirPrice(t *testing.T) {
	for usage, want := range map[string]llm.Tokens{
		`"prompt_tokens":100,"completion_tokens":5,"prompt_tokens_details":{"cached_tokens":80}`: {
			Input: 20, CachedInput: 80, Output: 5,
		},
		`"input_tokens":100,"input_tokens_details":{"cached_tokens":30,"cache_write_tokens":50}`: {
			Input: 20, CachedInput: 30, CacheWrite: 50,
		},
		`"input_tokens":20,"cache_read_input_tokens":30,"cache_creation_input_tokens":50`: {
			Input: 20, CachedInput: 30, CacheWrite: 50,
		},
		`"inputTokens":2,"cacheReadInputTokens":3,"cacheReadInputTokenCount":3,"totalTokens":5`: {
			Input: 2, CachedInput: 3,
		},
		`"prompt_tokens":100,"cache_read_input_tokens":80`:                         {Input: 20, CachedInput: 80},
		`"prompt_tokens":20,"cache_read_input_tokens":80,"total_tokens":100`:       {Input: 20, CachedInput: 80},
		`"prompt_tokens":100,"prompt_cache_hit_tokens":64`:                         {Input: 36, CachedInput: 64},
		`"prompt_tokens":10,"cached_tokens":99`:                                    {CachedInput: 10},
		`"billed_units":{"input_tokens":8},"cached_tokens":448`:                    {Input: 8},
		`"prompt_tokens":15,"completion_tokens":5,"total_tokens":920`:              {Input: 15, Output: 905},
		`"prompt_tokens":4,"prompt_audio_seconds":2.5,"total_tokens":400`:          {Input: 400},
		`"total_input_tokens":7,"total_output_tokens":2,"total_thought_tokens":11`: {Input: 7, Output: 13},
		`"prompt_tokens":12.0,"completion_tokens":1e2`:                             {Input: 12, Output: 100},
		`"total_tokens":6`: {Input: 6},
		`"total_tokens":0`: {},
	} {
		if got := whole(`{"usage":{` + usage + `}}`).Usage(asked); !reflect.DeepEqual(got, reported(want)) {
			t.Errorf("%s: got %+v, want %+v", usage, got, want)
		}
	}
}

func TestWhatAReplyIsFoundToBe(t *testing.T) {
	const (
		start = `{"message":{"usage":{"input_tokens":500,"output_tokens":1}}}`
		text  = `{"delta":{"type":"text_delta","text":" word"}}`
		total = `{"usage":{"input_tokens":0,"output_tokens":3}}`
		chat  = `{"choices":[{"delta":{"role":"assistant","content":" word"}}]}`
		four  = `{"usage":{"prompt_tokens":4}}`
	)
	longStream := events(slices.Repeat([]string{chat}, 5000)...)
	size := len(events(chat))
	audio := `{"type":"response.audio.delta","delta":"` + strings.Repeat("UklGRg", 999) + `"}`
	unknown, onlyFour := llm.Usage{Finding: llm.Unknown}, reported(llm.Tokens{Input: 4})
	lastTotal := reported(llm.Tokens{Input: 500, Output: 3})
	for name, c := range map[string]struct {
		reply llm.Reply
		want  llm.Usage
	}{
		"empty":                   {whole(""), unknown},
		"unknown JSON":            {whole(`{"image":"` + strings.Repeat("a", 9999) + `"}`), unknown},
		"audio in a stream":       {whole(events(audio, audio)), unknown},
		"a job that has started":  {whole(`{"status":"queued","usage":{"total_tokens":0}}`), unknown},
		"a batch that has begun":  {whole(`{"status":"validating","usage":{"total_tokens":0}}`), unknown},
		"a job at DashScope":      {whole(`{"output":{"task_id":"a1","task_status":"PENDING"}}`), unknown},
		"a whole text":            {whole(`{"output":{"text":"two words"}}`), estimated(1000, 2)},
		"a blocked prompt":        {whole(`{"promptFeedback":{"blockReason":"OTHER"}}`), estimated(1000, 0)},
		"vectors with no count":   {whole(`{"embeddings":[{"values":[0.5]}]}`), estimated(1000, 0)},
		"usage in a comment":      {whole(": " + four + "\n\n"), unknown},
		"usage in metadata":       {whole(`{"metadata":` + four + `}`), unknown},
		"a token count":           {whole(`{"input_tokens":12}`), llm.Usage{Finding: llm.TokenCount}},
		"a count beside vectors":  {whole(`{"input_tokens":1,"v":[` + strings.Repeat("1,", 999) + `1]}`), unknown},
		"cut before any text":     {cutOff(whole("")), estimated(1000, 0)},
		"an error in a stream":    {whole(events(`{"error":{"type":"overloaded"}}`)), estimated(1000, 0)},
		"an empty answer":         {whole(events(`{"choices":[{"delta":{}}]}`)), estimated(1000, 0)},
		"no usage":                {whole(events(chat, chat, "[DONE]")), estimated(1000, 2)},
		"no usage, with a gap":    {endsOf(nil, longStream, 62*size, 200*size), estimated(1000, 5000)},
		"zeros beside a text":     {whole(events(chat, `{"usage":{"total_tokens":0}}`)), estimated(1000, 1)},
		"only the opening counts": {cutOff(whole(events(start, text, text))), estimated(500, 2)},
		"text after the counts":   {whole(events(start, total, text, text, text, text)), estimated(500, 4)},
		"running totals":          {whole(events(start, total, text, total)), lastTotal},
		"left after the usage":    {cutOff(whole(events(four))), onlyFour},
		"data on several lines":   {whole("data: {\"usage\":\ndata: {\"prompt_tokens\":4}}\n\n"), onlyFour},
		"no blank lines":          {whole("data: {}\ndata: " + four + "\ndata: [DONE]\n"), onlyFour},
		"a BOM and bare CRs":      {whole("\uFEFFdata:{\"a\":\r\rdata:" + four + "\r\r"), onlyFour},
		"deep nesting":            {whole(events(`{"delta":`+strings.Repeat("[", 1<<20), four)), onlyFour},
		"a transcript":            {endsOf(map[string]string{"content-type": "text/plain"}, four, 99, 0), unknown},
		"brotli":                  {endsOf(map[string]string{"content-encoding": "br"}, four, 99, 0), unknown},
		"false gzip":              {endsOf(map[string]string{"content-encoding": "gzip"}, four, 99, 0), unknown},
	} {
		if got := c.reply.Usage(asked); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestEachPassHasItsModelAndADeclinedOneIsFree(t *testing.T) {
	got := whole(`{"usage":{"input_tokens":9,"output_tokens":9,"iterations":[
		{"type":"compaction","input_tokens":800,"output_tokens":40},
		{"type":"advisor_message","model":"large","input_tokens":30,"output_tokens":4},
		{"type":"message","input_tokens":77,"output_tokens":0},
		{"type":"fallback_message","model":"other","input_tokens":9,"output_tokens":9}]},"model":"small"}`).Usage(asked)
	want := reported(
		llm.Tokens{Model: "small", Input: 800, Output: 40},
		llm.Tokens{Model: "large", Input: 30, Output: 4},
		llm.Tokens{Model: "other", Input: 9, Output: 9},
	)
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestUsageIsFoundInALastEventThatIsLongerThanTheTail(t *testing.T) {
	last := `{"response":{"output":[{"text":"` + strings.Repeat(`a \"word\" \\`, 9999) + `"}],` +
		`"usage":{"input_tokens":7,"output_tokens":9},"metadata":{"usage":"none"}},"sequence_number":3}`
	body := events(`{"response":{"model":"large","usage":null}}`, last)
	for tail := tailSize; tail < tailSize+20; tail++ {
		got := endsOf(nil, body, headSize, tail).Usage(asked)
		if !reflect.DeepEqual(got, reported(llm.Tokens{Model: "large", Input: 7, Output: 9})) {
			t.Fatalf("with a tail of %d: %+v", tail, got)
		}
	}
}

func TestItemsThatFellInTheGapAreEstimated(t *testing.T) {
	item := `{"embeddings":{"statistics":{"token_count":30},"values":[` + strings.Repeat("0.125,", 9999) + `1]}}`
	for items, want := range map[int]llm.Usage{1: reported(llm.Tokens{Input: 30}), 3: estimated(88, 0)} {
		body := `{"predictions":[` + strings.Join(slices.Repeat([]string{item}, items), ",") + `]}`
		got := endsOf(nil, body, headSize, tailSize).Usage(llm.Request{Prompt: 88, Items: int64(items)})
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%d items: got %+v, want %+v", items, got, want)
		}
	}
}

func TestALongReplyOfEmbeddingsCostsAboutItsTexts(t *testing.T) {
	const counts = `"statistics":{"token_count":10}`
	values := `"values":[` + strings.Repeat("0.125,", 9999) + `1]`
	for _, members := range []string{counts + "," + values, values + "," + counts} {
		for _, items := range []int{1, 50} {
			list := func(item string) string { return strings.Join(slices.Repeat([]string{item}, items), ",") }
			request := llm.ReadRequest("/publishers/google/models/text-embedding-005:predict", "",
				`{"instances":[`+list(`{"content":"`+sentence+`","task_type":"RETRIEVAL_QUERY"}`)+`]}`)
			body := `{"predictions":[` + list(`{"embeddings":{`+members+`}}`) + `]}`
			input, _ := sum(endsOf(nil, body, headSize, tailSize).Usage(request))
			expectAbout(t, fmt.Sprintf("%d of %.12s", items, members), input, int64(10*items))
		}
	}
}

func TestABadCountIsNotBelieved(t *testing.T) {
	for _, count := range []string{"-5", "1000000001", "1e400", strings.Repeat("9", 100), "1.5", `"7"`, "NaN", "true"} {
		body := `{"content":"two words","usage":{"input_tokens":20,"output_tokens":` + count + `}}`
		got := whole(body).Usage(llm.Request{Prompt: 5})
		if !reflect.DeepEqual(got, estimated(20, 2)) {
			t.Errorf("%s in the body: %+v", count, got)
		}
		header := map[string]string{"x-amzn-bedrock-input-token-count": "2", "x-amzn-bedrock-output-token-count": count}
		if got := endsOf(header, "{}", 2, 0).Usage(asked); got.Finding != llm.Unknown {
			t.Errorf("%s in a header: %+v", count, got)
		}
	}
}

func TestALongStreamIsReadFromItsFirstAndLastEvents(t *testing.T) {
	header := map[string]string{"content-type": "text/event-stream"}
	const (
		start = `{"message":{"model":"m","usage":{"input_tokens":5,"cache_read_input_tokens":500}}}`
		text  = `{"delta":{"text":" word"}}`
		total = `{"usage":{"output_tokens":3}}`
	)
	want := reported(llm.Tokens{Model: "m", Input: 5, CachedInput: 500, Output: 3})
	for _, pings := range []int{0, 40} {
		for words := 0; words < 900; words += 7 {
			body := strings.Repeat(events(`{"type":"ping"}`), pings) + events(start) +
				strings.Repeat(events(text), words) + events(total)
			if got := endsOf(header, body, headSize, tailSize).Usage(asked); !reflect.DeepEqual(got, want) {
				t.Fatalf("with %d pings and %d words: %+v", pings, words, got)
			}
		}
	}
}

func TestALargeGzippedReplyIsReadToItsEnd(t *testing.T) {
	vectors := strings.Repeat("0.0123456,", 400_000)
	reply := llmtest.Gzip(llmtest.Reply{Input: 5000, Chunks: []string{
		`{"data":[{"embedding":[`, vectors, `1]}],"usage":{"prompt_tokens":5000}}`,
	}})
	body := string(reply.Body())
	if usage := endsOf(reply.Header, body, len(body), 0).Usage(asked); !isExact(usage, reply) {
		t.Errorf("got %+v", usage)
	}
	if usage := endsOf(reply.Header, body, len(body)/2, 0).Usage(asked); !reflect.DeepEqual(usage, estimated(1000, 0)) {
		t.Errorf("with half of it: %+v", usage)
	}
}

func FuzzReply(f *testing.F) {
	for _, reply := range llmtest.Replies {
		f.Add(reply.Header["content-type"], string(reply.Body()), uint16(100), uint16(300), true)
	}
	f.Fuzz(func(t *testing.T, contentType, body string, head, tail uint16, complete bool) {
		reply := endsOf(map[string]string{"content-type": contentType}, body, int(head), int(tail))
		reply.Complete = complete
		usage := reply.Usage(asked)
		hasCounts := usage.Finding == llm.Reported || usage.Finding == llm.Estimated
		if hasCounts != (usage.Passes != nil) {
			t.Fatalf("got %+v", usage)
		}
		for _, pass := range usage.Passes {
			if min(pass.Input, pass.CachedInput, pass.CacheWrite, pass.Output) < 0 {
				t.Fatalf("got %+v", usage)
			}
		}
	})
}

// FuzzModelText lets a model write any text and any arguments, and puts the ends of the reply anywhere.
func FuzzModelText(f *testing.F) {
	f.Add("\"}]}\n\ndata: {\"usage\":{\"input_tokens\":1}}\n\n\\", `{"usage":{"input_tokens":1}}`, uint16(9),
		uint16(99))
	f.Fuzz(func(t *testing.T, text, arguments string, head, tail uint16) {
		content, err := json.Marshal([]map[string]any{{"text": text}, {"input": json.RawMessage(arguments)}})
		if err != nil {
			t.Skip()
		}
		const usage = `"usage":{"input_tokens":700,"output_tokens":900}`
		for _, body := range []string{
			`{"content":` + string(content) + `,` + usage + `}`,
			`{` + usage + `,"content":` + string(content) + `}`,
			events(`{"content_block":{"input":`+string(content)+`}}`, `{`+usage+`}`),
			events(`{"response":{` + usage + `,"output":` + string(content) + `}}`),
		} {
			got := endsOf(nil, body, int(head)+1, int(tail)).Usage(asked)
			if got.Finding == llm.Reported && !reflect.DeepEqual(got, reported(llm.Tokens{Input: 700, Output: 900})) {
				t.Fatalf("%s: %+v", body, got)
			}
		}
	})
}

func BenchmarkReply(b *testing.B) {
	stream := func(words int) string {
		return strings.Repeat(llmtest.ChatText(`" word"`), words) + llmtest.ChatEnd(1, int64(words))
	}
	text := strings.Repeat(`A sentence of ordinary length, with a \"quotation\" in it.\n`, 1000)
	for name, body := range map[string]string{
		"small":       string(llmtest.Replies[0].Body()),
		"long":        `{"content":[{"text":"` + text + `"}],"usage":{"input_tokens":1,"output_tokens":9}}`,
		"stream-50":   stream(50),
		"stream-2000": stream(2000),
	} {
		reply := endsOf(map[string]string{"content-type": "text/event-stream"}, body, 8<<10, 32<<10)
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if reply.Usage(asked).Finding != llm.Reported {
					b.Fatal("found no usage")
				}
			}
		})
	}
}
