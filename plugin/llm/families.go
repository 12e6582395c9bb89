package llm

import "strings"

// A family is a group of models that count a prompt alike. A model may have another chat template behind
// another API or at another host, and the path shows which that is.
type family struct {
	names  string // patterns, separated by spaces
	inPath string

	// In percent of the measured size.
	text, tools, format, thought, pastThought int64

	// In hundredths of a token.
	key, sealedByte int64

	// What the chat template adds, in tokens: once, for each message and tool call, and if the request has
	// tools, a schema for the answer, or reasoning.
	base, message, toolCall, withTools, withFormat, withReasoning int64
}

// families are fitted to the counts that providers reported for recorded prompts. The first one applies that
// matches the model's name, and whose inPath is a part of the path.
var families = []family{
	{"*gpt-oss*", "", 100, 100, 100, 60, 0, 20, 0, 62, 4, 6, 33, 88, 2},
	{"*/gpt-5*", "", 98, 130, 130, 30, 100, 55, 29, 1, 4, 12, 10, 11, 0},
	{"*gpt-5*", "/chat/", 98, 90, 130, 100, 100, 60, 12, 2, 4, 16, 91, 9, 0},
	{"*gpt-5*", "", 96, 120, 150, 100, 0, 30, 11, 3, 3, 25, 12, 6, 2},
	{"*gpt*", "", 96, 95, 140, 100, 100, 45, 11, 6, 2, 10, 15, 9, 0},
	{"o1* o3* o4* */o1* */o3* */o4*", "", 97, 100, 110, 100, 100, 45, 10, 2, 4, 16, 12, 21, 0},
	{"*claude-3*", "", 103, 110, 100, 100, 0, 400, 0, 5, 3, 40, 287, 110, 26},
	{"*sonnet-4 *-4-0 *-4-2025*", "", 105, 110, 100, 50, 100, 410, 0, 6, 0, 55, 313, 110, 29},
	{"*opus-4-7* *opus-4-8* *opus-5* *sonnet-5*", "", 135, 110, 100, 100, 100, 400, 0, 0, 3, 46, 390, 22, 2},
	{"*claude*", "", 101, 90, 100, 60, 20, 470, 0, 5, 2, 45, 488, 95, 28},
	{"*mistral-embed*", "", 103, 100, 100, 100, 100, 100, 0, 2, 0, 0, 0, 0, 0},
	{"*nova*embed*", "", 100, 100, 100, 100, 100, 100, 0, 8, 0, 0, 0, 0, 0},
	{"*titan-embed*", "", 96, 100, 100, 100, 100, 100, 0, 1, 0, 0, 0, 0, 0},
	{"*embed* *voyage*", "", 97, 100, 100, 100, 100, 100, 0, 0, 0, 0, 0, 0, 0},
	{"*gemini*", "/chat/", 95, 85, 0, 100, 100, 0, 1, 0, 0, 0, 0, 0, 0},
	{"*gemini-1* *gemini-2.0*", "", 102, 75, 0, 100, 100, 0, 15, 0, 0, 2, 0, 0, 0},
	{"*gemini-3*", "/publishers/", 99, 115, 0, 100, 100, 0, 0, 0, 0, 0, 0, 0, 1},
	{"*gemini-3*", "", 100, 125, 0, 100, 100, 170, 21, 1, 0, 23, 0, 0, 1},
	{"*gemini*", "/publishers/", 100, 150, 0, 100, 100, 0, 16, 0, 0, 10, 8, 1, 0},
	{"*gemini*", "", 95, 125, 0, 100, 100, 180, 0, 2, 0, 10, 0, 0, 0},
	{"*grok*", "/models/", 96, 90, 100, 100, 100, 270, 15, 0, 1, 20, 141, 22, 0},
	{"*grok*", "", 100, 90, 80, 90, 100, 470, 16, 178, 8, 35, 44, 0, 0},
	{"*nova-2*", "", 100, 100, 100, 100, 100, 200, 0, 44, 0, 40, 804, 0, 44},
	{"*nova*", "", 98, 100, 100, 100, 100, 200, 0, 0, 0, 40, 360, 0, 0},
	{"*stral* *xtral*", "", 108, 100, 0, 100, 100, 450, 0, 2, 1, 6, 6, 0, 11},
	{"*deepseek-v4*", "/responses", 100, 100, 100, 100, 100, 400, 0, 76, 2, 30, 218, 0, 0},
	{"*deepseek-v4*", "", 100, 100, 100, 100, 100, 400, 0, 3, 2, 30, 218, 0, 76},
	{"*deepseek*", "", 106, 100, 100, 100, 10, 400, 0, 3, 0, 30, 211, 0, 1},
	{"*command*", "", 101, 100, 0, 100, 0, 140, 0, 0, 0, 0, 0, 0, 1},
	{"*kimi*", "", 100, 100, 100, 0, 100, 340, 0, 2, 4, 20, 0, 0, 0},
	{"*qwen*", "", 96, 100, 120, 40, 0, 490, 0, 5, 4, 1, 72, 24, 0},
	{"*glm*", "", 95, 100, 0, 100, 100, 340, 0, 7, 0, 10, 92, 4, 2},
	{"*llama-4* *llama4*", "", 100, 100, 100, 100, 100, 290, 0, 3, 4, 10, 601, 0, 0},
	{"*llama*3.*", "", 100, 100, 100, 100, 100, 300, 0, 30, 4, 0, 88, 0, 0},
	{"*palmyra*", "", 100, 100, 100, 100, 100, 300, 0, 26, 4, 10, 95, 0, 0},
	{"*", "", 100, 100, 100, 100, 100, 300, 0, 3, 4, 10, 50, 0, 0},
}

// minSchemaKeys is how many keys it takes to be a schema, and not a setting such as {"type": "text"}.
const minSchemaKeys = 4

// maxUnread is the most that a host is trusted to leave unread of old reasoning and the answer's schema. One that
// reads them after all would otherwise read a prompt of any length for nothing.
const maxUnread = 2000 * oneToken

// estimate returns the tokens that a model is likely to count.
func (p *prompt) estimate(f *family, reasons bool) int64 {
	size := p.size.percent(f.text) + p.tools.size.percent(f.tools) + textSize(p.tools.keys*f.key)
	read := p.thought.sizeIn(f).percent(f.thought) + p.pastThought.sizeIn(f).percent(f.pastThought)
	tokens := f.base + p.messages*f.message + p.names*f.toolCall + p.files*FileTokens
	if p.format.keys >= minSchemaKeys || p.format.size > maxLabel*oneToken {
		read += (p.format.size + textSize(p.format.keys*f.key)).percent(f.format)
		tokens += f.withFormat
	}
	if p.hasTools {
		tokens += f.withTools
	}
	if reasons {
		tokens += f.withReasoning
	}
	size += max(read, p.thought.size+p.pastThought.size+p.format.size-maxUnread)
	return tokens + size.tokens()
}

func (t thought) sizeIn(f *family) textSize { return t.size + textSize(t.sealed*f.sealedByte) }

func familyOf(model, path string) *family {
	model = strings.ToLower(model)
	letters := lettersOf(model) | lettersOf("*")
	for i := 0; ; i++ { // the last one fits every request
		m := &members[i]
		if m.letters&^letters == 0 && matches(m.pattern, model) && strings.Contains(path, m.family.inPath) {
			return m.family
		}
	}
}

// A member is one of a family's patterns.
type member struct {
	pattern string
	letters uint64 // they rule out most names without a search
	family  *family
}

var members = func() (all []member) {
	for i := range families {
		for pattern := range strings.FieldsSeq(families[i].names) {
			all = append(all, member{pattern: pattern, letters: lettersOf(pattern), family: &families[i]})
		}
	}
	return all
}()

// lettersOf returns a bit for each byte in a name.
func lettersOf(name string) (letters uint64) {
	for i := range len(name) {
		letters |= 1 << (name[i] % 64)
	}
	return letters
}
