package llm

import "strings"

// A family is a group of models that count a prompt alike. A model may have another chat template behind
// another API or at another host, and the path shows which that is.
type family struct {
	names  string // patterns, separated by spaces
	inPath string

	shares
	sizes
	adds
}

// shares are how much of each part of a prompt a model counts, in percent of the measured size.
type shares struct{ text, tools, format, thought, pastThought int64 }

// sizes are those of a schema's key and of a byte of encrypted reasoning, in hundredths of a token.
type sizes struct{ key, sealedByte int64 }

// adds are the tokens that a chat template adds: once, for each message and tool call, and if the request has
// tools, a schema for the answer, or reasoning.
type adds struct{ base, message, toolCall, withTools, withFormat, withReasoning int64 }

// families are fitted to the counts that providers reported for recorded prompts. The first one applies that
// matches the model's name, and whose inPath is a part of the path.
var families = []family{
	{"*gpt-oss*", "", shares{100, 100, 100, 60, 0}, sizes{20, 0}, adds{62, 4, 6, 33, 88, 2}},
	{"*/gpt-5*", "", shares{98, 130, 130, 30, 100}, sizes{55, 29}, adds{1, 4, 12, 10, 11, 0}},
	{"*gpt-5*", "/chat/", shares{98, 90, 130, 100, 100}, sizes{60, 12}, adds{2, 4, 16, 91, 9, 0}},
	{"*gpt-5*", "", shares{96, 120, 150, 100, 0}, sizes{30, 11}, adds{3, 3, 25, 12, 6, 2}},
	{"*gpt*", "", shares{96, 95, 140, 100, 100}, sizes{45, 11}, adds{6, 2, 10, 15, 9, 0}},
	{"o1* o3* o4* */o1* */o3* */o4*", "", shares{97, 100, 110, 100, 100}, sizes{45, 10}, adds{2, 4, 16, 12, 21, 0}},
	{"*claude-3*", "", shares{103, 110, 100, 100, 0}, sizes{400, 0}, adds{5, 3, 40, 287, 110, 26}},
	{"*sonnet-4 *-4-0 *-4-2025*", "", shares{105, 110, 100, 50, 100}, sizes{410, 0}, adds{6, 0, 55, 313, 110, 29}},
	{"*opus-4-7* *opus-4-8* *opus-5* *sonnet-5*", "",
		shares{135, 110, 100, 100, 100}, sizes{400, 0}, adds{0, 3, 46, 390, 22, 2}},
	{"*claude*", "", shares{101, 90, 100, 60, 20}, sizes{470, 0}, adds{5, 2, 45, 488, 95, 28}},
	{"*mistral-embed*", "", shares{103, 100, 100, 100, 100}, sizes{100, 0}, adds{2, 0, 0, 0, 0, 0}},
	{"*nova*embed*", "", shares{100, 100, 100, 100, 100}, sizes{100, 0}, adds{8, 0, 0, 0, 0, 0}},
	{"*titan-embed*", "", shares{96, 100, 100, 100, 100}, sizes{100, 0}, adds{1, 0, 0, 0, 0, 0}},
	{"*embed* *voyage*", "", shares{97, 100, 100, 100, 100}, sizes{100, 0}, adds{0, 0, 0, 0, 0, 0}},
	{"*gemini*", "/chat/", shares{95, 85, 0, 100, 100}, sizes{0, 1}, adds{0, 0, 0, 0, 0, 0}},
	{"*gemini-1* *gemini-2.0*", "", shares{102, 75, 0, 100, 100}, sizes{0, 15}, adds{0, 0, 2, 0, 0, 0}},
	{"*gemini-3*", "/publishers/", shares{99, 115, 0, 100, 100}, sizes{0, 0}, adds{0, 0, 0, 0, 0, 1}},
	{"*gemini-3*", "", shares{100, 125, 0, 100, 100}, sizes{170, 21}, adds{1, 0, 23, 0, 0, 1}},
	{"*gemini*", "/publishers/", shares{100, 150, 0, 100, 100}, sizes{0, 16}, adds{0, 0, 10, 8, 1, 0}},
	{"*gemini*", "", shares{95, 125, 0, 100, 100}, sizes{180, 0}, adds{2, 0, 10, 0, 0, 0}},
	{"*grok*", "/models/", shares{96, 90, 100, 100, 100}, sizes{270, 15}, adds{0, 1, 20, 141, 22, 0}},
	{"*grok*", "", shares{100, 90, 80, 90, 100}, sizes{470, 16}, adds{178, 8, 35, 44, 0, 0}},
	{"*nova-2*", "", shares{100, 100, 100, 100, 100}, sizes{200, 0}, adds{44, 0, 40, 804, 0, 44}},
	{"*nova*", "", shares{98, 100, 100, 100, 100}, sizes{200, 0}, adds{0, 0, 40, 360, 0, 0}},
	{"*stral* *xtral*", "", shares{108, 100, 0, 100, 100}, sizes{450, 0}, adds{2, 1, 6, 6, 0, 11}},
	{"*deepseek-v4*", "/responses", shares{100, 100, 100, 100, 100}, sizes{400, 0}, adds{76, 2, 30, 218, 0, 0}},
	{"*deepseek-v4*", "", shares{100, 100, 100, 100, 100}, sizes{400, 0}, adds{3, 2, 30, 218, 0, 76}},
	{"*deepseek*", "", shares{106, 100, 100, 100, 10}, sizes{400, 0}, adds{3, 0, 30, 211, 0, 1}},
	{"*command*", "", shares{101, 100, 0, 100, 0}, sizes{140, 0}, adds{0, 0, 0, 0, 0, 1}},
	{"*kimi*", "", shares{100, 100, 100, 0, 100}, sizes{340, 0}, adds{2, 4, 20, 0, 0, 0}},
	{"*qwen*", "", shares{96, 100, 120, 40, 0}, sizes{490, 0}, adds{5, 4, 1, 72, 24, 0}},
	{"*glm*", "", shares{95, 100, 0, 100, 100}, sizes{340, 0}, adds{7, 0, 10, 92, 4, 2}},
	{"*llama-4* *llama4*", "", shares{100, 100, 100, 100, 100}, sizes{290, 0}, adds{3, 4, 10, 601, 0, 0}},
	{"*llama*3.*", "", shares{100, 100, 100, 100, 100}, sizes{300, 0}, adds{30, 4, 0, 88, 0, 0}},
	{"*palmyra*", "", shares{100, 100, 100, 100, 100}, sizes{300, 0}, adds{26, 4, 10, 95, 0, 0}},
	{"*", "", shares{100, 100, 100, 100, 100}, sizes{300, 0}, adds{3, 4, 10, 50, 0, 0}},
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
