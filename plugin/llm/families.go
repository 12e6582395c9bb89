package llm

import "strings"

// A family is a group of models that count a prompt alike.
type family struct {
	inName string

	// In percent of the measured size.
	text, tools, format int64

	// In hundredths of a token.
	key, sealedByte int64

	// What the chat template adds, in tokens: once, for each message and tool call, and if the request has
	// tools, a schema for the answer, or thinking.
	base, message, toolCall, withTools, withFormat, withThinking int64
}

// families are fitted to the counts that providers reported for recorded prompts. The first one applies whose
// inName is a part of the model's name.
var families = []family{
	{"embed", 100, 100, 100, 100, 0, 0, 0, 0, 0, 0, 0},
	{"claude-3", 105, 110, 100, 400, 0, 4, 3, 40, 310, 110, 29},
	{"sonnet-4-2025", 105, 110, 100, 400, 0, 4, 3, 46, 310, 110, 29},
	{"claude", 105, 110, 100, 400, 0, 4, 3, 46, 500, 110, 29},
	{"gemini-3", 100, 125, 0, 180, 20, 0, 1, 25, 0, 0, 0},
	{"gemini", 100, 100, 0, 200, 15, 0, 1, 10, 0, 0, 0},
	{"gpt-oss", 100, 100, 100, 20, 0, 64, 4, 0, 33, 100, 0},
	{"gpt-5", 98, 130, 130, 30, 12, 2, 4, 24, 13, 11, 0},
	{"gpt", 96, 100, 110, 45, 10, 4, 4, 7, 15, 24, 0},
	{"o4-", 96, 100, 110, 45, 10, 2, 4, 17, 15, 24, 0},
	{"grok", 100, 90, 100, 270, 15, 180, 6, 20, 95, 0, 0},
	{"nova", 100, 100, 100, 200, 0, 0, 0, 40, 600, 0, 0},
	{"mistral", 100, 100, 0, 220, 0, 5, 1, 27, 30, 0, 0},
	{"deepseek", 100, 100, 100, 400, 0, 3, 2, 30, 230, 0, 0},
	{"command", 100, 100, 0, 160, 0, 0, 0, 0, 0, 0, 0},
	{"kimi", 100, 100, 100, 340, 0, 3, 4, 13, 10, 0, 0},
	{"", 100, 100, 100, 300, 0, 3, 4, 10, 50, 0, 0},
}

// minSchemaKeys is how many keys it takes to be a schema, and not a setting such as {"type": "text"}.
const minSchemaKeys = 4

// estimate returns the tokens that a model is likely to count.
func (p *prompt) estimate(model string) int64 {
	f := familyOf(model)
	size := (p.size*textSize(f.text) + p.tools.size*textSize(f.tools)) / 100
	size += textSize(p.tools.keys*f.key + (p.sealed+p.sealedInTurn)*f.sealedByte)
	tokens := f.base + p.messages*f.message + p.names*f.toolCall + p.files*FileTokens
	if p.format.keys >= minSchemaKeys || p.format.size > maxLabel*oneToken {
		size += (p.format.size + textSize(p.format.keys*f.key)) * textSize(f.format) / 100
		tokens += f.withFormat
	}
	if p.hasTools {
		tokens += f.withTools
	}
	if p.isThinking {
		tokens += f.withThinking
	}
	return tokens + size.tokens()
}

func familyOf(model string) *family {
	model = strings.ToLower(model)
	i := 0
	for !strings.Contains(model, families[i].inName) { // the last one fits every name
		i++
	}
	return &families[i]
}
