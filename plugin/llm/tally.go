package llm

import (
	"cmp"
	"slices"
	"strings"
)

// maxPasses is how many passes of one call are kept apart.
const maxPasses = 1000

// An event is what one JSON document says: a whole reply, or a piece of a stream.
type event struct {
	counts
	model     string
	isOpening bool
	isCut     bool // the JSON stops among its counts, so some may be missing
	passes    []Tokens
	passType  string
	text      textSize // of newText
	wholeText textSize
}

// A tally is what the events of a reply have said so far.
type tally struct {
	lexer
	event event // the one that is being read

	events    int // how many have ended
	counts    counts
	model     string
	passes    []Tokens
	isCurrent bool // the counts cover all that the model has written
	isCut     bool // some of the counts of the input may be missing

	textTokens int64 // an estimate from the newText of all events
	wholeText  textSize
	cutInText  bool // the JSON stopped in the middle of a model's text

	hasAnswer     bool // a model has answered, if only with an empty text or an error
	isPending     bool // a job has yet to run
	isMeasurement bool
}

// read takes in JSON documents, alone or in an array. It leaves open an event in which the text stops.
func (t *tally) read(text string) {
	t.lexer = lexer{text: text}
	for c := t.peek(); c != 0; c = t.peek() {
		switch c {
		case '{':
			t.value(document)
			if !t.broken {
				t.events++
				t.endEvent()
			}
		case '[', ',', ']':
			t.at++
		default:
			return
		}
	}
}

// value reads the value that comes next, which lies at p.
func (t *tally) value(p *place) {
	switch c := t.peek(); {
	case c == '{' && p.role == pass:
		t.readPass(p)
	case c == '{' && p.members != nil:
		t.event.isOpening = t.event.isOpening || p.role == opening
		t.members(p)
	case c == '[' && p.element != nil:
		for t.enter(); t.more(); {
			t.value(p.element)
		}
	case p.role == newText, p.role == newString && c == '"':
		t.hasAnswer = t.hasAnswer || c == '{'
		t.readText(&t.event.text)
	case p.role == wholeText:
		t.readText(&t.event.wholeText)
	case c == '"':
		t.readName(p.role)
	case c == '{' || c == '[':
		t.hasAnswer = t.hasAnswer || p.role == textless
		t.skip()
	case p.role < countRoles:
		t.event.set(p.role, t.scalar())
	default:
		t.isMeasurement = t.isMeasurement || p.role == measurement
		t.skip()
	}
}

// members reads an object. In one that is a model's text, such as "delta", only the known members are not.
func (t *tally) members(p *place) {
	hasCounts := false
	for t.enter(); t.more(); {
		name := t.key()
		switch member := p.members[name]; {
		case member != nil:
			hasCounts = hasCounts || member.role < countRoles
			t.value(member)
		case p.role == newText && !isLabel(name):
			t.readText(&t.event.text)
		case p.role == wholeText && !isLabel(name):
			t.readText(&t.event.wholeText)
		default:
			t.skip()
		}
	}
	t.event.isCut = t.event.isCut || hasCounts && t.broken
}

func (t *tally) readName(r role) {
	name := t.quoted()
	switch {
	case t.broken || len(name) > maxModel:
	case r == modelName:
		t.event.model = unescape(name)
	case r == passType:
		t.event.passType = name
	case r == jobStatus:
		t.isPending = slices.Contains(pendingStatuses, name)
	case r < countRoles:
		t.event.invalid = true
	}
}

// readPass reads the counts of one pass. An attempt that a fallback then replaced is listed, but not billed.
func (t *tally) readPass(p *place) {
	whole := t.event
	t.event = event{}
	t.members(p)
	tokens := t.event.tokens()
	tokens.Model = t.event.model
	if t.event.passType == "fallback_message" && len(whole.passes) > 0 {
		whole.passes = whole.passes[:len(whole.passes)-1]
	}
	whole.invalid = whole.invalid || t.event.invalid || len(whole.passes) == maxPasses
	if !whole.invalid {
		whole.passes = append(whole.passes, tokens)
	}
	t.event = whole
}

// readText measures the strings in the value that comes next.
func (t *tally) readText(size *textSize) {
	switch t.peek() {
	case '"':
		if text := t.quoted(); !looksEncoded(text) {
			*size += measure(text, replySample)
			t.cutInText = t.cutInText || t.broken
		}
	case '[':
		for t.enter(); t.more(); {
			t.readText(size)
		}
	case '{':
		for t.enter(); t.more(); {
			if isLabel(t.key()) {
				t.skip()
			} else {
				t.readText(size)
			}
		}
	default:
		t.skip()
	}
}

// isLabel reports whether a member that stands beside a model's text is the provider's own.
func isLabel(name string) bool {
	switch name {
	case "role", "type", "id", "status", "format", "signature", "stop_reason", "stop_sequence", "finish_reason",
		"provider_metadata", "reasoning_details", "container", "verbosity", "obfuscation":
		return true
	}
	return false
}

// endEvent adds the event that was being read to the tally.
func (t *tally) endEvent() {
	e := &t.event
	t.model = cmp.Or(e.model, t.model)
	t.wholeText += e.wholeText
	if e.text > 0 {
		t.textTokens += max(e.text.tokens(), 1)
		t.isCurrent = false
	}
	if !e.isEmpty() {
		t.counts.update(&e.counts)
		t.isCurrent = !e.isOpening
		t.isCut = e.isCut || t.isCut && e.tokens().Prompt() == 0
	}
	if len(e.passes) > 0 && !e.isOpening {
		t.passes = e.passes
	}
	*e = event{}
}

// written returns an estimate of the tokens in the text that has been read.
func (t *tally) written() int64 { return cmp.Or(t.textTokens, t.wholeText.tokens()) }

// reported returns the provider's counts as they stand. Their names share no memory with the reply.
func (t *tally) reported() []Tokens {
	passes := slices.Clone(t.passes)
	if len(passes) == 0 {
		passes = []Tokens{t.counts.tokens()}
	}
	for i := range passes {
		passes[i].Model = strings.Clone(cmp.Or(passes[i].Model, t.model))
	}
	return passes
}
