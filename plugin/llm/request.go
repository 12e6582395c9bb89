package llm

import (
	"encoding/json"
	"io"
	"mime"
	"mime/multipart"
	"slices"
	"strconv"
	"strings"
)

// A Request is what a call is about to use.
type Request struct {
	Model     string // empty if it names none; [AnyModel] if that is unclear
	Prompt    int64  // an estimate of the input; 0 only if there is no body
	MaxOutput int64  // what its max_tokens allows, or 0 if it has none
	Items     int64  // how many calls are in its batch, if it is one
	IsStream  bool
	Reasons   bool // one of its settings asks the model to reason

	end           int // where the brace stands that closes the body
	streamOptions span
}

// A span is a part of a body.
type span struct{ from, to int }

// OpenEndedOutput is the output that is assumed for work that has no max_tokens and whose result is never seen.
const OpenEndedOutput = 4096

// bytesPerToken is the usual length of a token, for a body that cannot be read.
const bytesPerToken = 4

// ReadRequest estimates a call from the path that the upstream gets and from its body, which is UTF-8.
// A body that looks like JSON is read as JSON whatever its type, as a lenient upstream would.
// The result shares no memory with the arguments.
func ReadRequest(path, contentType, body string) Request {
	r := requestReader{lexer: lexer{text: body}}
	r.nameModel(modelInPath(path))
	mediaType := strings.ToLower(contentType)
	switch {
	case body == "":
	case r.peek() == '{':
		r.readJSON()
	case strings.HasPrefix(mediaType, "multipart/"):
		r.readForm(contentType)
	case isFileType(mediaType):
		r.files++
	default:
		r.fail()
	}
	if r.broken {
		return byLength(int64(len(body)))
	}
	r.Model = strings.Clone(r.Model)
	if body != "" {
		r.Prompt = min(max(r.estimate(familyOf(r.Model, path), r.Reasons), 1), MaxCount)
	}
	return r.Request
}

// ReadDamaged estimates a call whose body does not inflate as its Content-Encoding says. A lenient upstream may
// read what comes before the damage.
func ReadDamaged(coding, body string) Request {
	var length int64
	inflated, err := inflate(coding, body)
	if err == nil {
		length, _ = io.Copy(io.Discard, io.LimitReader(inflated, maxInflated)) // it ends at the damage
	}
	return byLength(max(length, int64(len(body))))
}

func byLength(length int64) Request {
	return Request{Model: AnyModel, Prompt: (length + bytesPerToken - 1) / bytesPerToken}
}

func isFileType(mediaType string) bool {
	kind, _, _ := strings.Cut(mediaType, "/")
	return kind == "audio" || kind == "image" || kind == "video" ||
		strings.HasPrefix(mediaType, "application/pdf") || strings.HasPrefix(mediaType, "application/octet-stream")
}

// modelInPath returns the model in Gemini's /models/NAME:generateContent or Bedrock's /model/NAME/converse.
func modelInPath(path string) string {
	_, name, _ := strings.Cut(path, "/model/")
	end := strings.LastIndexByte(name, '/')
	if end < 0 {
		_, name, _ = strings.Cut(path, "/models/")
		end = strings.LastIndexByte(name, ':')
	}
	return name[:max(end, 0)]
}

// A requestReader fills in a Request.
type requestReader struct {
	lexer
	Request
	prompt
	answers int64 // how many the request asks for
	isJob   bool
}

func (r *requestReader) nameModel(name string) {
	name = strings.TrimPrefix(name, "models/")
	switch {
	case name == "" || name == r.Model:
	case r.Model == "" && len(name) <= maxModel:
		r.Model = name
	default:
		r.Model = AnyModel
	}
}

// readJSON reads a body that is an object. Upstreams differ in which of two equal keys they take and in
// whether case matters, so every spelling counts, and the dearest reading holds.
func (r *requestReader) readJSON() {
	for r.enter(); r.more(); {
		r.readSetting(unescape(r.key()))
	}
	r.end = r.at - 1
	if r.peek() != 0 {
		r.fail()
	}
	if r.isJob && r.MaxOutput == 0 {
		r.MaxOutput = OpenEndedOutput
	}
	r.MaxOutput = min(r.MaxOutput*max(r.answers, 1), MaxCount)
}

// readSetting reads a member of the body, or of an object of settings in it.
func (r *requestReader) readSetting(key string) {
	first := r.peek()
	switch name := fold(key); name {
	case "model":
		if first != '"' {
			r.skip()
			return
		}
		r.nameModel(unescape(r.quoted()))
	case "max_tokens", "max_completion_tokens", "max_output_tokens", "maxoutputtokens", "maxtokens", "max_new_tokens",
		"max_tokens_to_sample", "max_gen_len", "maxtokencount", "num_predict":
		r.MaxOutput = max(r.MaxOutput, r.number())
	case "n", "best_of", "candidatecount":
		r.answers = max(r.answers, r.number())
	case "stream":
		r.IsStream = r.isSet() || r.IsStream
	case "reasoning", "reasoning_effort", "reasoning_config", "reasoningconfig", "thinking", "thinkingconfig",
		"thinking_config", "thinking_level":
		r.Reasons = r.isAnyOn() || r.Reasons
	case "background":
		r.isJob = r.isSet() || r.isJob
	case "stream_options":
		from := r.at
		r.skip()
		if key == name {
			r.streamOptions = span{from: from, to: r.at}
		}
	case "generationconfig", "generation_config", "inferenceconfig", "textgenerationconfig", "options", "parameters",
		"params", "additionalmodelrequestfields":
		r.readSettings()
	case "instances", "requests":
		r.readBatch()
	default:
		r.readPrompt(&r.lexer, name)
	}
}

// readBatch reads a list of calls that are made at once. Each has its own max_tokens.
func (r *requestReader) readBatch() {
	if r.peek() != '[' {
		r.readSettings()
		return
	}
	for r.enter(); r.more(); r.Items++ {
		others := r.MaxOutput
		r.MaxOutput = 0
		r.readSettings()
		r.MaxOutput = min(r.MaxOutput+others, MaxCount)
	}
}

// readSettings reads a value that may be an object of settings. None of those makes the call a stream.
func (r *requestReader) readSettings() {
	if r.peek() != '{' {
		r.readPrompt(&r.lexer, "")
		return
	}
	isStream, options := r.IsStream, r.streamOptions
	for r.enter(); r.more(); {
		r.readSetting(unescape(r.key()))
	}
	r.IsStream = isStream
	r.streamOptions = options
}

// fold returns the one spelling of all the keys that Go's JSON decoder takes for each other.
func fold(key string) string {
	for i := range len(key) {
		if key[i] >= 0x80 {
			return strings.ToLower(strings.ToUpper(key))
		}
	}
	return strings.ToLower(key)
}

// word reads a value, and returns its JSON without quotes: some upstreams take "5" for 5.
func (r *requestReader) word() string {
	r.peek()
	from := r.at
	r.skip()
	return strings.Trim(r.text[from:r.at], `"`)
}

// isSet reads a value, and reports whether some upstream may take it for true.
func (r *requestReader) isSet() bool {
	word := r.word()
	return word != "false" && word != "null" && word != "0"
}

// isAnyOn reads a setting or an object of them, and reports whether one of them is not turned off.
func (r *requestReader) isAnyOn() bool {
	if r.peek() != '{' {
		return !slices.Contains([]string{"false", "null", "0", "none", "disabled"}, r.word())
	}
	isOn := false
	for r.enter(); r.more(); {
		r.key()
		isOn = r.isAnyOn() || isOn
	}
	return isOn
}

// number reads a value, and returns the nearest number from 0 to MaxCount.
func (r *requestReader) number() int64 {
	word := r.word()
	if len(word) > maxScalar {
		return 0
	}
	n, _ := strconv.ParseFloat(word, 64) // it is 0 for what is no number, and infinite for one that is too large
	if n > 0 {
		return int64(min(n, MaxCount))
	}
	return 0
}

// readForm reads a multipart form, as uploads and transcriptions are sent.
func (r *requestReader) readForm(contentType string) {
	_, parameters, _ := mime.ParseMediaType(contentType) // without a boundary, the first part fails
	parts := multipart.NewReader(strings.NewReader(r.text), parameters["boundary"])
	for range maxParts {
		part, err := parts.NextPart()
		if err == io.EOF { // a wrapped EOF means that the form was cut short
			return
		}
		if err != nil {
			break
		}
		if part.FileName() != "" {
			r.files++
			continue
		}
		value, _ := io.ReadAll(part) // after an error, the next part fails too
		if part.FormName() == "model" {
			r.nameModel(string(value))
		} else {
			r.size += measure(string(value), promptSample)
		}
	}
	r.fail()
}

// maxParts is the most parts that a form may have to be read.
const maxParts = 1000

// An Edit replaces a part of a body by Text.
type Edit struct {
	At, Remove int
	Text       string
}

// AskForUsage returns the edit of an OpenAI chat request's body that makes its stream end with usage.
// It reports false if the request is for no stream, or asks for usage already.
func (r *Request) AskForUsage(body string) (Edit, bool) {
	at := r.streamOptions
	switch {
	case !r.IsStream:
		return Edit{}, false
	case at == span{}:
		return Edit{At: r.end, Text: `,"stream_options":{"include_usage":true}`}, true
	}
	var options map[string]json.RawMessage
	if at.to-at.from > maxOptions || json.Unmarshal([]byte(body[at.from:at.to]), &options) != nil || options == nil {
		options = map[string]json.RawMessage{}
	}
	if string(options["include_usage"]) == "true" {
		return Edit{}, false
	}
	options["include_usage"] = json.RawMessage("true")
	text, _ := json.Marshal(options) // they have just been decoded
	return Edit{At: at.from, Remove: at.to - at.from, Text: string(text)}, true
}

// maxOptions is the length of the longest stream_options whose other members are kept.
const maxOptions = 1024
