package llm_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"rate-limiting-go/plugin/llm"
	"rate-limiting-go/plugin/llm/llmtest"
)

func read(body string) llm.Request {
	return llm.ReadRequest("/v1/chat/completions", "application/json", body)
}

// sentence has nine words and a full stop, which are ten tokens to every tokenizer.
const sentence = "The quick brown fox jumps over the lazy dog. "

func chat(content string) string {
	return `{"model":"gpt-4o","messages":[{"role":"user","content":` + content + `}]}`
}

func expectAbout(t *testing.T, what string, got, want int64) {
	t.Helper()
	if got*10 < want*7 || got*10 > want*13 {
		t.Errorf("%s is estimated at %d tokens, want about %d", what, got, want)
	}
}

func TestAPromptCountsWhereverItStands(t *testing.T) {
	text := `"` + strings.Repeat(sentence, 1000) + `"`
	for _, shape := range []string{
		chat(`%s`),
		chat(`[{"type":"text","text":%s}]`),
		chat(`[{"type":%s}]`),
		chat(`[{"type":"document","source":{"type":"text","data":%s}}]`),
		chat(`[{"type":"tool_use","input":{"id":%s}}]`),
		`{"input":%s}`,
		`{"contents":[{"parts":[{"text":%s}]}]}`,
		`{"tools":[{"description":%s}]}`,
		`{"tools":[{"parameters":{"properties":{%s:{}}}}]}`,
		`{"a_field_of_next_year":%s}`,
		`{"messages":[],"messages":[%s],"messages":[]}`,
		`{"\u006dessages":[{"\u0063ontent":%s}]}`,
		`{"options":{"template":%s}}`,
	} {
		expectAbout(t, shape, read(fmt.Sprintf(shape, text)).Prompt, 10_000)
	}
	joined := strings.ReplaceAll(text, " ", "")
	expectAbout(t, "text with no spaces", read(chat(joined)).Prompt, 10_000)
	expectAbout(t, "a list of tokens", read(`{"prompt":[`+strings.Repeat("1234,", 999)+`1]}`).Prompt, 1000)
	expectAbout(t, "text that begins as an image does",
		read(chat(`[{"url":"data:image/png;base64,AAAA`+text[1:]+`}]`)).Prompt, 10_000)
}

func TestAChatTemplateCountsByItsFamily(t *testing.T) {
	const (
		question = `"messages":[{"role":"user","content":"` + sentence + `"}]`
		withTool = question + `,"tools":[{"name":"now","parameters":{"type":"object","properties":{}}}]`
	)
	for _, c := range []struct {
		path, model, members string
		want                 int64
	}{
		{"/v1/chat/completions", "gpt-5-mini", withTool, 120},
		{"/v1/responses", "gpt-5-mini", withTool, 38},
		{"/v1/chat/completions", "openai/gpt-5-mini", withTool, 38},
		{"/v1/chat/completions", "Llama-3.3-70B-Instruct", question, 45},
		{"/v1/messages", "claude-sonnet-4", withTool, 370},
		{"/v1/messages", "claude-sonnet-4-5", withTool, 550},
	} {
		got := llm.ReadRequest(c.path, "", `{"model":"`+c.model+`",`+c.members+`}`)
		expectAbout(t, c.model+" at "+c.path, got.Prompt, c.want)
	}
}

func TestOnlyALittleReasoningIsForgottenWhenTheUserSpeaks(t *testing.T) {
	estimate := func(sentences int, last string) int64 {
		return read(`{"model":"deepseek-chat","messages":[{"role":"assistant","reasoning_content":"` +
			strings.Repeat(sentence, sentences) + `"},` + last + `]}`).Prompt
	}
	const speaks = `{"content":"Why?","role":"user"}`
	expectAbout(t, "before a tool's result", estimate(100, `{"role":"user","content":[{"tool_use_id":"a"}]}`), 1000)
	expectAbout(t, "a long text", estimate(5000, speaks), 50_000)
	if got := estimate(100, speaks); got > 200 {
		t.Errorf("forgotten reasoning counts %d tokens", got)
	}
}

func TestEscapesCountAsWhatTheyStandFor(t *testing.T) {
	plain := read(chat(`"` + strings.Repeat("你好世界", 5000) + `"`)).Prompt
	escaped := read(chat(`"` + strings.Repeat(`\u4f60\u597d\u4e16\u754c`, 5000) + `"`)).Prompt
	expectAbout(t, "escaped Chinese", escaped, plain)
}

func TestAFileCountsAFlatFigure(t *testing.T) {
	encoded := strings.Repeat("iVBORw0KGgo/AAAANSUhEUg+", 50_000)
	for _, part := range []string{
		`{"type":"image_url","image_url":{"url":"data:image/png;base64,%s"}}`,
		`{"type":"image","source":{"type":"base64","media_type":"image/png","data":"%s"}}`,
		`{"inlineData":{"mimeType":"audio/wav","data":"%s"}}`,
		`{"image":{"format":"png","source":{"bytes":"%s"}}}`,
		`{"images":["%s"]}`,
		`{"type":"input_image","image_url":"https://example.com/%.9s.png"}`,
	} {
		expectAbout(t, part, read(chat("["+fmt.Sprintf(part, encoded)+"]")).Prompt, llm.FileTokens)
	}
	expectAbout(t, "raw audio", llm.ReadRequest("/listen", "audio/wav", "RIFF"+encoded).Prompt, llm.FileTokens)

	form := "--b\r\nContent-Disposition: form-data; name=model\r\n\r\nwhisper-1\r\n" +
		"--b\r\nContent-Disposition: form-data; name=file; filename=a.wav\r\n\r\n" + encoded + "\r\n--b--\r\n"
	upload := llm.ReadRequest("/v1/audio/transcriptions", "multipart/form-data; boundary=b", form)
	expectAbout(t, "an upload", upload.Prompt, llm.FileTokens)
	if upload.Model != "whisper-1" {
		t.Errorf("an upload names the model %q", upload.Model)
	}
}

func TestAMalformedBodyCountsByItsLength(t *testing.T) {
	padding := strings.Repeat(" ", 4000)
	for _, body := range []string{
		`{"model":"cheap","temperature":NaN}`, `{"model":"cheap"`, `{"model":"cheap"} {"model":"dear"}`, `model=cheap`,
		`{"model":"cheap","a":` + strings.Repeat("[", 600) + strings.Repeat("]", 600) + `}`,
	} {
		body += padding
		if got := read(body); got.Model != llm.AnyModel || got.Prompt != int64(len(body)+3)/4 {
			t.Errorf("%.40s: %+v", body, got)
		}
	}
}

func TestDamagedGzipCountsByWhatInflates(t *testing.T) {
	gzipped := llmtest.Gzip(llmtest.Reply{Chunks: []string{strings.Repeat("word", 9000)}}).Body()
	if got := llm.ReadDamaged("gzip", string(gzipped)+"something after the end"); got.Prompt != 9000 {
		t.Errorf("got %+v", got)
	}
}

func TestTheDearestReadingOfARequestHolds(t *testing.T) {
	for _, c := range []struct {
		path, body, model string
		maxOutput         int64
	}{
		{"", `{"model":"a","max_tokens":50,"n":3}`, "a", 150},
		{"", `{"mod\u0065l":"\u0061","max_completion_tokens":"70"}`, "a", 70},
		{"", `{"model":"a","model":"a","max_tokens":9,"max_tokens":1}`, "a", 9},
		{"", `{"model":"a","model":"b","max_tokens":1,"MAX_TOKENS":9}`, llm.AnyModel, 9},
		{"", `{"model":"a","Model":"b","max_toKenſ":9}`, llm.AnyModel, 9},
		{"", `{"model":"` + strings.Repeat("a", 257) + `","max_tokens":-1}`, llm.AnyModel, 0},
		{"", `{"model":7,"max_tokens":1e99,"n":1e99}`, "", llm.MaxCount},
		{"", `{"messages":[{"model":"a","max_tokens":9}]}`, "", 0},
		{"", `{"requests":[{"params":{"model":"a","max_tokens":5}},{"params":{"max_tokens":7}}]}`, "a", 12},
		{"", `{"background":true}`, "", llm.OpenEndedOutput},
		{"/v1beta/models/g:generateContent", `{"model":"models/g","generationConfig":{"maxOutputTokens":8}}`, "g", 8},
		{"/model/us.a-v1:0/converse", `{"inferenceConfig":{"maxTokens":5}}`, "us.a-v1:0", 5},
		{"/model/dear/converse", `{"model":"cheap"}`, llm.AnyModel, 0},
	} {
		if got := llm.ReadRequest(c.path, "", c.body); got.Model != c.model || got.MaxOutput != c.maxOutput {
			t.Errorf("%s %.60s: got %+v, want %q and %d", c.path, c.body, got, c.model, c.maxOutput)
		}
	}
}

func askForUsage(body string) string {
	request := read(body)
	edit, ok := request.AskForUsage(body)
	if !ok {
		return body
	}
	return body[:edit.At] + edit.Text + body[edit.At+edit.Remove:]
}

func TestAskingForUsage(t *testing.T) {
	const ask = `{"include_usage":true}`
	for body, want := range map[string]string{
		`{"stream":true} `:                      `{"stream":true,"stream_options":` + ask + `} `,
		`{"\u0073tream":1}`:                     `{"\u0073tream":1,"stream_options":` + ask + `}`,
		`{"stream_options":null,"stream":true}`: `{"stream_options":` + ask + `,"stream":true}`,

		`{"stream":true,"stream_options": {"a":1,"include_usage":false}}`: `{"stream":true,"stream_options": ` +
			`{"a":1,"include_usage":true}}`,
		`{"stream":true,"Stream_Options":` + ask + `}`: `{"stream":true,"Stream_Options":` + ask +
			`,"stream_options":` + ask + `}`,
		`{"stream":true,"stream_options":` + ask + `,"stream_options":{}}`: `{"stream":true,"stream_options":` + ask +
			`,"stream_options":` + ask + `}`,
	} {
		if got := askForUsage(body); got != want {
			t.Errorf("%s became %s", body, got)
		}
	}
	for _, body := range []string{
		`{}`, `{"stream":false}`, `{"stream":null}`, `{"options":{"stream":true}}`, `{"stream":true`,
		`{"stream":true,"stream_options":` + ask + `}`,
	} {
		if got := askForUsage(body); got != body {
			t.Errorf("%s became %s", body, got)
		}
	}
}

func FuzzRequest(f *testing.F) {
	f.Add("application/json", chat(`"`+strings.Repeat(`é\u4f60\n`, 400)+`"`))
	f.Add("", `{"stream":true,"stream_options":{"a":[1]},"max_tokens":9,"tools":[{"name":"f"}],"instances":[1]}`)
	f.Add("multipart/form-data; boundary=b", "--b\r\nContent-Disposition: form-data; name=model\r\n\r\nm\r\n--b--")
	f.Fuzz(func(t *testing.T, contentType, body string) {
		request := llm.ReadRequest("/", contentType, body)
		if min(request.Prompt, request.MaxOutput) < 0 || len(request.Model) > 256 {
			t.Fatalf("got %+v", request)
		}
		var before, after map[string]json.RawMessage
		edited := askForUsage(body)
		if json.Unmarshal([]byte(body), &before) != nil || string(before["stream"]) != "true" || request.Model == "*" {
			return
		}
		var options map[string]json.RawMessage
		err := errors.Join(json.Unmarshal([]byte(edited), &after), json.Unmarshal(after["stream_options"], &options))
		if err != nil || string(options["include_usage"]) != "true" {
			t.Fatalf("%s became %s: %v", body, edited, err)
		}
	})
}

func BenchmarkRequest(b *testing.B) {
	const code = `if name := os.Getenv(\"USER\"); name != \"\" {\n\treturn greet(name, 42)\n}\n// Nobody is there.\n`
	message := `{"role":"user","content":"` + strings.Repeat(sentence, 11) + `"},`
	for name, body := range map[string]string{
		"small":          chat(`"` + sentence + `"`),
		"prose-100KB":    chat(`"` + strings.Repeat(sentence, 2222) + `"`),
		"code-100KB":     chat(`"` + strings.Repeat(code, 1030) + `"`),
		"messages-100KB": `{"messages":[` + strings.Repeat(message, 190) + `{}]}`,
		"image-10MB":     chat(`[{"url":"data:image/png;base64,` + strings.Repeat("AAAA", 2_500_000) + `"}]`),
		"worst-1MB":      `{"messages":[` + strings.Repeat(`{"a":"b"},`, 100_000) + `{}]}`,
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(len(body)))
			for b.Loop() {
				read(body)
			}
		})
	}
}
