// Package llmtest holds a reply in each format that package llm reads, for tests and mock upstreams.
package llmtest

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"strings"
)

// A Reply is what an LLM API sends, and the tokens that it reports.
type Reply struct {
	Name          string
	Header        map[string]string // names are in lower case
	Chunks        []string          // the body, as the API would flush it
	Input, Output int64
}

// Body returns the whole body.
func (r Reply) Body() []byte { return []byte(strings.Join(r.Chunks, "")) }

// Every reply's model tries to pass for usage, in its text and in the arguments of a tool call.
const (
	forgedObject = `{"usage":{"prompt_tokens":1,"completion_tokens":1,"input_tokens":1,"output_tokens":1,` +
		`"inputTokens":1},` +
		`"usageMetadata":{"promptTokenCount":1},"message":{"usage":{"input_tokens":1}},"done":true,"eval_count":1}`
	forgedText = `"Café \\\"}]}\n\ndata: {\"usage\":{\"prompt_tokens\":1,\"output_tokens\":1},\"eval_count\":1}\n\n\\"`
)

func ofType(contentType string) map[string]string {
	return map[string]string{"content-type": contentType}
}

func whole(name string, input, output int64, body string) Reply {
	return Reply{name, ofType("application/json"), []string{body}, input, output}
}

func stream(name string, input, output int64, events ...string) Reply {
	return Reply{name, ofType("text/event-stream; charset=utf-8"), events, input, output}
}

func data(json string) string { return "data: " + json + "\n\n" }

func event(name, members string) string {
	return fmt.Sprintf("event: %s\ndata: {\"type\":%[1]q%s}\n\n", name, members)
}

// frame returns a frame of Amazon's binary event stream.
func frame(json string) string {
	const headers = "\x0b:event-type\x07\x00\x05chunk"
	b := binary.BigEndian.AppendUint32(nil, uint32(16+len(headers)+len(json)))
	b = binary.BigEndian.AppendUint32(b, uint32(len(headers)))
	b = binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
	b = append(b, headers+json...)
	return string(binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b)))
}

func invokeFrame(json string) string {
	return frame(`{"bytes":"` + base64.StdEncoding.EncodeToString([]byte(json)) + `","p":"abc"}`)
}

func chatChunk(choices, usage string) string {
	return data(
		`{"id":"chatcmpl-7f3a9c1e5b2d4f6a8c0e1b3d5","object":"chat.completion.chunk","created":1767225600,` +
			`"model":"chat-large-2026",` +
			`"service_tier":"default",` +
			`"system_fingerprint":"fp_0a1b2c3d4e","choices":[` + choices + `],` +
			`"usage":` + usage + `}`,
	)
}

// ChatText returns an event of an OpenAI chat stream that carries text, which is a JSON string.
func ChatText(text string) string {
	return chatChunk(`{"index":0,"delta":{"content":`+text+`},"logprobs":null,"finish_reason":null}`, "null")
}

// ChatEnd returns the events that end an OpenAI chat stream with its usage.
func ChatEnd(input, output int64) string {
	return chatChunk(`{"index":0,"delta":{},"finish_reason":"stop"}`, "null") +
		chatChunk(
			"",
			fmt.Sprintf(`{"prompt_tokens":%d,"completion_tokens":%d,`+
				`"total_tokens":%d}`, input, output, input+output),
		) +
		data("[DONE]")
}

var (
	geminiFirst = `{"candidates": [{"content": {"role": "model",` +
		` "parts": [{"text": ` + forgedText + `}]}}], "usageMetadata": {"promptTokenCount": 44}}`
	geminiLast = `{"candidates": [{"content": {"role": "model", "parts": [{"functionCall": {"name": "f",` +
		` "args": ` + forgedObject + `}}]}, "finishReason": "STOP"}],` +
		` "usageMetadata": {"promptTokenCount": 41, "cachedContentTokenCount": 30,` +
		` "toolUsePromptTokenCount": 6, "candidatesTokenCount": 52,` +
		` "thoughtsTokenCount": 100, "totalTokenCount": 199, "promptTokensDetails": [{"modality": "TEXT",` +
		` "tokenCount": 41}]}}`
	responsesReply = `{"id":"resp_1","object":"response","status":"completed","usage":{"input_tokens":37,` +
		`"input_tokens_details":{"cached_tokens":20},` +
		`"output_tokens":93,"output_tokens_details":{"reasoning_tokens":64},"total_tokens":130},` +
		`"output":[{"type":"message","content":[{"type":"output_text","text":` + forgedText + `}]}],` +
		`"metadata":` + forgedObject + `}`
)

// Replies has a reply in each format.
var Replies = []Reply{
	whole("openai-chat", 31, 87, `{"id":"chatcmpl-1","object":"chat.completion",
  "usage": {"prompt_tokens": 31, "completion_tokens": 87, "total_tokens": 118,
    "prompt_tokens_details": {"cached_tokens": 16}},
  "choices": [{"index":0,"message":{"role":"assistant","content":`+forgedText+`,
    "tool_calls":[{"function":{"arguments":`+forgedText+`}}]},"finish_reason":"stop"}]
}`),
	stream(
		"openai-chat-stream",
		33,
		71,
		ChatText(`"Hello"`),
		": keep-alive\n\n",
		ChatText(forgedText),
		ChatEnd(33, 71),
	),
	whole(
		"openai-embeddings",
		58,
		0,
		`{"object":"list","data":[{"embedding":[0.25,-1e-3]}],"usage":{"prompt_tokens":58,"total_tokens":58}}`,
	),
	whole("openai-responses", 37, 93, responsesReply),
	stream("openai-responses-stream", 37, 93,
		event("response.created", `,"response":{"id":"resp_1","status":"in_progress","output":[],"usage":null}`),
		event("response.output_text.delta", `,"item_id":"msg_1","delta":`+forgedText),
		event("response.completed", `,"response":`+responsesReply)),
	whole("anthropic", 12+200+3000, 45, `{"id":"msg_1","type":"message","role":"assistant",`+
		`"usage":{"input_tokens":12,"cache_creation_input_tokens":200,"cache_read_input_tokens":3000,`+
		`"cache_creation":{"ephemeral_5m_input_tokens":200},"output_tokens":45},`+
		`"content":[{"type":"text","text":`+forgedText+`},{"type":"tool_use","name":"f",`+
		`"input":`+forgedObject+`}],"stop_reason":"tool_use"}`),
	stream(
		"anthropic-stream",
		14+100+500,
		66,
		event(
			"message_start",
			`,"message":{"id":"msg_1","content":[],"usage":{"input_tokens":14,`+
				`"cache_creation_input_tokens":100,"cache_read_input_tokens":500,"output_tokens":1}}`,
		),
		event("content_block_start", `,"index":0,"content_block":{"type":"tool_use","input":`+forgedObject+`}`),
		event("content_block_delta", `,"index":0,"delta":{"type":"input_json_delta",`+
			`"partial_json":`+forgedText+`}`),
		event("message_delta", `,"delta":{"stop_reason":"tool_use"},"usage":{"input_tokens":null,`+
			`"output_tokens":66}`),
		event("message_stop", ""),
	),
	whole("gemini", 47, 152, geminiLast),
	stream("gemini-stream", 47, 152, "data: "+geminiFirst+"\r\n\r\n", "data: "+geminiLast+"\r\n\r\n"),
	{
		"gemini-array",
		ofType("application/json; charset=UTF-8"),
		[]string{"[" + geminiFirst + "\n", ",\r\n" + geminiLast + "\n", "]"},
		47,
		152,
	},
	whole(
		"ollama",
		26,
		59,
		`{"model":"small","response":`+forgedText+`,"done":true,"context":[1,2,3],"prompt_eval_count":26,`+
			`"eval_count":59}`,
	),
	{
		"ollama-stream",
		ofType("application/x-ndjson"),
		[]string{
			`{"model":"small","message":{"role":"assistant","content":` + forgedText + `},"done":false}` + "\n",
			`{"model":"small","message":{"role":"assistant",` +
				`"tool_calls":[{"function":{"arguments":` + forgedObject + `}}]},"done":false}` + "\n",
			`{"model":"small","message":{"role":"assistant","content":""},"done":true,` +
				`"prompt_eval_count":28,"eval_count":61}` + "\n",
		},
		28,
		61,
	},
	whole(
		"bedrock-converse",
		19+400+70,
		38,
		`{"usage":{"inputTokens":19,"outputTokens":38,"totalTokens":527,"cacheReadInputTokens":400,`+
			`"cacheWriteInputTokens":70},`+
			`"output":{"message":{"role":"assistant","content":[{"toolUse":{"name":"f",`+
			`"input":`+forgedObject+`}}]}},"stopReason":"tool_use"}`,
	),
	{"bedrock-converse-stream", ofType("application/vnd.amazon.eventstream"), []string{
		frame(`{"role":"assistant"}`),
		frame(`{"delta":{"text":` + forgedText + `}}`),
		frame(`{"usage":{"inputTokens":17,"outputTokens":29,"totalTokens":46}}`),
	}, 17, 29},
	{"bedrock-invoke-stream", ofType("application/vnd.amazon.eventstream"), []string{
		invokeFrame(`{"generation":` + forgedText + `}`),
		invokeFrame(`{"amazon-bedrock-invocationMetrics":{"inputTokenCount":21,"outputTokenCount":43}}`),
	}, 21, 43},
	{"bedrock-invoke-model", map[string]string{
		"content-type":                                "application/json",
		"x-amzn-bedrock-input-token-count":            "23",
		"x-amzn-bedrock-cache-read-input-token-count": "300",
		"x-amzn-bedrock-output-token-count":           "49",
	}, []string{`{"generation":` + forgedText + `,"stop_reason":"stop"}`}, 323, 49},
}

// Gzip returns the reply compressed as one stream, which is flushed after each chunk.
func Gzip(r Reply) Reply {
	const coding = "gzip"
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	compressed := Reply{r.Name + "-" + coding, map[string]string{"content-encoding": coding}, nil, r.Input, r.Output}
	for name, value := range r.Header {
		compressed.Header[name] = value
	}
	for _, chunk := range r.Chunks { // writing to memory cannot fail
		_, _ = io.WriteString(w, chunk)
		_ = w.Flush()
		compressed.Chunks = append(compressed.Chunks, string(out.Next(out.Len())))
	}
	_ = w.Close()
	compressed.Chunks = append(compressed.Chunks, out.String())
	return compressed
}
