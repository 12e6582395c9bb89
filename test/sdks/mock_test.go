package sdks

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
)

// A usage is what the mock reports for a call. A test names it in the header Want-Usage.
type usage struct{ input, cached, written, output int64 }

func (u usage) String() string { return fmt.Sprint(u.input, u.cached, u.written, u.output) }

// wordsBeforeStall is how many words a stream has before it waits for its client to leave, if the header
// Want-Stall asks for that.
const wordsBeforeStall = 40

// A provider answers as OpenAI and Anthropic do. Like OpenAI, it sends a chat stream's usage only on request.
type provider struct{ calls atomic.Int64 }

type call struct {
	Model   string
	Stream  bool
	Options *struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`

	usage
	w http.ResponseWriter
	r *http.Request
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.calls.Add(1)
	c := call{w: w, r: r}
	_, _ = fmt.Sscan(r.Header.Get("Want-Usage"), &c.input, &c.cached, &c.written, &c.output) // some calls have none
	if r.Method == http.MethodPost && json.NewDecoder(r.Body).Decode(&c) != nil {
		http.Error(w, "the body is no JSON", http.StatusBadRequest)
		return
	}
	if c.Options != nil && r.URL.Path != "/v1/chat/completions" {
		http.Error(w, "stream_options is unknown", http.StatusBadRequest)
		return
	}

	w.Header().Set("Content-Type", "application/json")
	switch r.URL.Path {
	case "/v1/models":
		c.send(`{"object":"list","data":[{"id":"gpt-4o"}]}`)
	case "/v1/messages/count_tokens":
		c.send(`{"input_tokens":%d}`, c.input)
	case "/v1/embeddings":
		c.send(`{"data":[{"embedding":[%s1]}],"model":%q,"usage":{"prompt_tokens":%d,"total_tokens":%[3]d}}`,
			strings.Repeat("0.0123456789,", 9000), c.Model, c.input)
	case "/v1/responses", "/v1/responses/resp_1":
		c.send(`{"id":"resp_1","object":"response","status":"completed","model":%q,"output":[],`+
			`"usage":{"input_tokens":%d,"input_tokens_details":{"cached_tokens":%d},"output_tokens":%d}}`,
			c.Model, c.input+c.cached, c.cached, c.output)
	case "/v1/chat/completions":
		c.chat()
	case "/v1/messages":
		c.message()
	default:
		http.NotFound(w, r)
	}
}

func (c *call) send(format string, values ...any) {
	_, _ = io.WriteString(c.w, fmt.Sprintf(format, values...)) // the client may have left
	c.w.(http.Flusher).Flush()
}

// stall reports whether the stream was to stall, once its client has left.
func (c *call) stall() bool {
	if c.r.Header.Get("Want-Stall") == "" {
		return false
	}
	<-c.r.Context().Done()
	return true
}

func (c *call) chat() {
	usage := fmt.Sprintf(`{"prompt_tokens":%d,"completion_tokens":%d,"prompt_tokens_details":{"cached_tokens":%d}}`,
		c.input+c.cached, c.output, c.cached)
	model := c.Model + "-2024-07-18"
	if !c.Stream {
		c.send(`{"model":%q,"choices":[{"message":{"role":"assistant","content":"Hello"}}],"usage":%s}`, model, usage)
		return
	}
	c.w.Header().Set("Content-Type", "text/event-stream")
	for range wordsBeforeStall {
		c.send("data: {\"model\":%q,\"choices\":[{\"delta\":{\"content\":\" word\"}}],\"usage\":null}\n\n", model)
	}
	if c.stall() {
		return
	}
	if c.Options != nil && c.Options.IncludeUsage {
		c.send("data: {\"model\":%q,\"choices\":[],\"usage\":%s}\n\n", model, usage)
	}
	c.send("data: [DONE]\n\n")
}

func (c *call) message() {
	message := func(output int64) string {
		return fmt.Sprintf(`{"type":"message","role":"assistant","model":%q,"content":[],"usage":{"input_tokens":%d,`+
			`"cache_read_input_tokens":%d,"cache_creation_input_tokens":%d,"output_tokens":%d}}`,
			c.Model, c.input, c.cached, c.written, output)
	}
	if !c.Stream {
		c.send("%s", message(c.output))
		return
	}
	event := func(name, members string) { c.send("event: %s\ndata: {\"type\":%[1]q%s}\n\n", name, members) }
	c.w.Header().Set("Content-Type", "text/event-stream")
	event("message_start", `,"message":`+message(1))
	event("content_block_start", `,"index":0,"content_block":{"type":"text","text":""}`)
	for range wordsBeforeStall {
		event("content_block_delta", `,"index":0,"delta":{"type":"text_delta","text":" word"}`)
	}
	if c.stall() {
		return
	}
	event("content_block_stop", `,"index":0`)
	event("message_delta", fmt.Sprintf(`,"delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":%d}`, c.output))
	event("message_stop", "")
}
