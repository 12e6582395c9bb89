package llm

import "strings"

// A prompt is the measure of what a request gives a model to read.
//
// Each API has its own keys for it, and a client may use keys that are newer than this code. So every string
// counts, unless it is known to be something else.
type prompt struct {
	size        textSize // of the messages' text
	tools       schema   // their definitions, and the arguments and results of calls to them
	format      schema   // of the answer
	thought     thought  // since the user last spoke
	pastThought thought  // before that
	messages    int64
	names       int64 // there is one in each call to a tool
	results     int64 // of tools, in the APIs that send them as the user's messages
	files       int64
	hasTools    bool
}

// A thought is the measure of a model's reasoning that the client has sent back.
type thought struct {
	size   textSize // of its text
	sealed int64    // bytes of it that are encrypted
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
	case "metadata", "safetysettings", "safety_settings", "labels", "logit_bias", "include", "tool_choice",
		"responsemodalities", "stop", "stop_sequences", "provider", "usage", "guardrailconfig", "embedding_types":
		l.skip()
	case "input", "inputs", "prompt", "message", "query", "system", "instructions", "inputtext", "content", "title":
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
	isUsers, results := false, p.results
	for l.enter(); l.more(); {
		name := l.key()
		switch name {
		case "role":
			p.messages++
			isUsers = l.peek() == '"' && strings.HasPrefix(l.text[l.at:], `"user"`)
		case "name":
			if l.peek() == '"' {
				p.names++
			}
		case "tool_use_id", "toolResult", "functionResponse", "function_response":
			p.results++
		case "data":
			if key == "reasoning_details" { // it is no file
				name = "signature"
			}
		case "thinking", "reasoning", "reasoning_content", "reasoning_details", "reasoningContent", "summary":
			p.readThought(l, name)
			continue
		}
		p.read(l, name)
	}
	if isUsers && p.results == results {
		p.endTurn()
	}
}

func (p *prompt) readThought(l *lexer, key string) {
	before := p.size
	p.read(l, key)
	p.thought.size += p.size - before
	p.size = before
}

// endTurn notes that the user has spoken.
func (p *prompt) endTurn() {
	p.pastThought.size += p.thought.size
	p.pastThought.sealed += p.thought.sealed
	p.thought = thought{}
}

func (p *prompt) addString(l *lexer, key string) {
	text := l.quoted()
	switch key {
	case "role", "type", "id", "call_id", "tool_call_id", "tool_use_id", "toolUseId", "status", "detail", "format",
		"media_type", "mimeType", "mime_type", "ttl", "phase", "model", "taskType":
		if len(text) <= maxLabel {
			return
		}
	case "url", "image_url", "file_url", "file_id", "file_data", "fileUri", "file_uri", "document_url", "uri",
		"data", "bytes", "images", "result":
		if isFile(key, text) {
			p.files++
			return
		}
	case "encrypted_content", "signature", "thoughtSignature", "thought_signature":
		if len(text) < minEncoded || looksEncoded(text) {
			p.thought.sealed += max(int64(len(text))-sealSize, 0)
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
			s.keys++
			if key := l.key(); len(key) >= longKey {
				s.size += measure(key, shareOf(key, l))
			}
			s.read(l)
		}
	default:
		l.scalar()
		s.size += oneToken / 4
	}
}

// longKey is the length from which a key counts as text.
const longKey = 24
