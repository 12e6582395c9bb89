package llm

import "strings"

// A prompt is the measure of what a request gives a model to read.
//
// Each API has its own keys for it, and a client may use keys that are newer than this code. So every string
// counts, unless it is known to be something else.
type prompt struct {
	size         textSize // of the messages' text
	tools        schema   // their definitions, and the arguments and results of calls to them
	format       schema   // of the answer
	messages     int64
	names        int64 // there is one in each call to a tool
	files        int64
	sealed       int64 // bytes of encrypted reasoning, which the model reads again
	sealedInTurn int64 // OpenAI's, which it forgets when the user speaks

	hasTools, isThinking bool
}

// A schema is the measure of JSON that a model is shown as it is.
type schema struct {
	size textSize // of its values
	keys int64
}

// FileTokens is what an image, a recording or a document is taken to count.
const FileTokens = 1000

// promptSample is about how many bytes of a long body's strings are looked at.
const promptSample = 2048

// maxLabel is the length of the longest string that may be a name or a setting, and so no part of the prompt.
const maxLabel = 64

// readPrompt reads the value of a member of the body.
func (p *prompt) readPrompt(l *lexer, key string) {
	switch key {
	case "tools", "functions", "toolconfig":
		before := p.tools
		p.tools.read(l)
		p.hasTools = p.hasTools || p.tools != before
	case "response_format", "output_config", "output_format", "outputconfig", "format", "text", "responseschema",
		"responsejsonschema", "response_schema":
		if l.peek() == '{' {
			p.format.read(l)
		} else {
			p.read(l, "")
		}
	case "thinking", "reasoning", "additionalmodelrequestfields":
		from := l.at
		p.read(l, "")
		p.isThinking = p.isThinking || strings.Contains(l.text[from:l.at], "enabled")
	case "metadata", "safetysettings", "safety_settings", "labels", "logit_bias", "include", "thinkingconfig",
		"tool_choice", "responsemodalities", "stop", "stop_sequences", "provider", "usage":
		l.skip()
	case "input", "inputs", "prompt", "message", "query", "system", "instructions", "inputtext":
		p.read(l, "")
	default:
		if l.peek() == '"' {
			p.read(l, "type")
		} else {
			p.read(l, key)
		}
	}
}

// read reads a value in the messages, which is the member named key or an element of it.
func (p *prompt) read(l *lexer, key string) {
	switch l.peek() {
	case '"':
		p.addString(l, key)
	case '[':
		for l.enter(); l.more(); {
			if c := l.peek(); '0' <= c && c <= '9' { // the prompt is given as tokens
				p.size += oneToken
			}
			p.read(l, key)
		}
	case '{':
		p.readObject(l, key)
	default:
		l.scalar()
	}
}

func (p *prompt) readObject(l *lexer, key string) {
	switch key {
	case "input", "args", "arguments", "response", "json", "schema":
		p.tools.read(l) // the client chooses these keys, so none of them is a label
		return
	}
	for l.enter(); l.more(); {
		name := l.key()
		switch {
		case name == "role":
			p.messages++
		case name == "name" && l.peek() == '"':
			p.names++
		case name == "data" && key == "reasoning_details": // it is no file
			name = "signature"
		}
		p.read(l, name)
	}
}

func (p *prompt) addString(l *lexer, key string) {
	text := l.quoted()
	if key == "role" && text == "user" {
		p.sealedInTurn = 0
	}
	switch key {
	case "role", "type", "id", "call_id", "tool_call_id", "tool_use_id", "toolUseId", "status", "detail", "format",
		"media_type", "mimeType", "mime_type", "ttl", "phase", "model", "effort", "summary", "taskType":
		if len(text) <= maxLabel {
			return
		}
	case "url", "image_url", "file_url", "file_id", "file_data", "fileUri", "file_uri", "document_url", "uri",
		"data", "bytes", "images", "result":
		if isFile(key, text) {
			p.files++
			return
		}
	case "encrypted_content":
		if looksEncoded(text) {
			p.sealedInTurn += max(int64(len(text))-sealSize, 0)
			return
		}
	case "signature", "thoughtSignature", "thought_signature":
		if len(text) < minEncoded || looksEncoded(text) {
			p.sealed += max(int64(len(text))-sealSize, 0)
			return
		}
	}
	p.size += measure(text, shareOf(text, l))
}

// sealSize is about how long encrypted reasoning is if there was none.
const sealSize = 400

// maxLink is the length of the longest string that is taken for a link to a file.
const maxLink = 4096

// isFile reports whether the string in a member that may hold a file does.
func isFile(key, text string) bool {
	if strings.HasPrefix(text, "data:") {
		_, content, _ := strings.Cut(text[:min(len(text), minEncoded)], ";base64,")
		return content != "" && !strings.Contains(text, " ")
	}
	isLink := len(text) <= maxLink &&
		(key == "file_id" || strings.Contains(text, ":/") || strings.Contains(text, `:\/`))
	return isLink && !strings.Contains(text, " ") || looksEncoded(text)
}

// shareOf returns how many bytes of one string are looked at.
func shareOf(text string, l *lexer) int {
	return int(int64(len(text)) * promptSample / int64(len(l.text)))
}

func (s *schema) read(l *lexer) {
	switch l.peek() {
	case '"':
		text := l.quoted()
		s.size += measure(text, shareOf(text, l))
	case '[':
		for l.enter(); l.more(); {
			s.read(l)
		}
	case '{':
		for l.enter(); l.more(); {
			s.keys += 1 + int64(len(l.key()))/longKey
			s.read(l)
		}
	default:
		l.scalar()
		s.size += oneToken / 4
	}
}

// longKey is the length from which a key counts as several.
const longKey = 24
