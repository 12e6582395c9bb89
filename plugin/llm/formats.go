package llm

// A place says what a JSON value means, going by the keys that lead to it.
type place uint8

// The counts come first, so that they can index an array.
const (
	promptCount     place = iota // the whole input, in OpenAI's chat format
	inputCount                   // the input, apart from the next three
	cacheReadCount               // input that came from a cache
	cacheWriteCount              // input that was put in a cache
	toolInputCount               // input that Gemini's own tools added
	outputCount
	thoughtCount // output that Gemini counts apart

	ignored      // nothing in the value matters
	text         // the model wrote the value
	body         // a document, or an array of documents
	document     // a whole reply, or one event of a stream
	usageObject  // holds counts
	firstUsage   // holds the counts that open an Anthropic stream
	message      // Anthropic's message_start, or Ollama's chat text
	response     // the reply inside an event of OpenAI's Responses, or Ollama's text
	delta        // new text, bare or in an object
	choices      // an array of the answers that are being written
	choice       // one of them
	parts        // Gemini's wrapping of the text
	finishReason // a string once the choice is complete
)

const numCounts = ignored

func (p place) isCount() bool { return p < numCounts }

// isText reports whether a string at p was written by the model.
func (p place) isText() bool { return p == text || p == delta || p == response }

// hasMembers reports whether the keys of an object at p matter.
func (p place) hasMembers() bool { return p >= body && p != choices && p != finishReason }

// element returns the place of the elements of an array at p.
func (p place) element() place {
	switch p {
	case body:
		return document
	case choices:
		return choice
	}
	return ignored
}

// member returns the place of the value that has this key in an object at p. It is all that this
// package knows about the shape of each API's replies.
func (p place) member(key []byte) place {
	switch p {
	case document:
		switch string(key) {
		case "usage", "usageMetadata":
			return usageObject
		case "prompt_eval_count":
			return inputCount
		case "eval_count":
			return outputCount
		case "message":
			return message
		case "response":
			return response
		case "choices", "candidates":
			return choices
		case "delta":
			return delta
		case "content", "output", "thinking":
			return text
		}
	case message:
		switch string(key) {
		case "usage":
			return firstUsage
		case "content", "thinking", "tool_calls":
			return text
		}
	case response:
		if string(key) == "usage" {
			return usageObject
		}
	case choice:
		switch string(key) {
		case "delta", "message":
			return delta
		case "text":
			return text
		case "content":
			return parts
		case "finish_reason", "finishReason":
			return finishReason
		}
	case delta, parts:
		switch string(key) {
		case "role", "type", "stop_reason", "stop_sequence", "signature":
			return ignored
		}
		return text
	case usageObject, firstUsage:
		return countNamed(key)
	}
	return ignored
}

func countNamed(key []byte) place {
	switch string(key) {
	case "prompt_tokens":
		return promptCount
	case "input_tokens", "inputTokens", "promptTokenCount":
		return inputCount
	case "cache_read_input_tokens", "cacheReadInputTokens":
		return cacheReadCount
	case "cache_creation_input_tokens", "cacheWriteInputTokens":
		return cacheWriteCount
	case "toolUsePromptTokenCount":
		return toolInputCount
	case "completion_tokens", "output_tokens", "outputTokens", "candidatesTokenCount":
		return outputCount
	case "thoughtsTokenCount":
		return thoughtCount
	}
	return ignored
}

// Bedrock's InvokeModel reports usage in headers, because each model has its own body.
const (
	bedrockInput      = "x-amzn-bedrock-input-token-count"
	bedrockOutput     = "x-amzn-bedrock-output-token-count"
	bedrockCacheRead  = "x-amzn-bedrock-cache-read-input-token-count"
	bedrockCacheWrite = "x-amzn-bedrock-cache-write-input-token-count"
)

var countHeaders = [...]struct {
	name  string
	count place
}{{bedrockInput, inputCount}, {bedrockOutput, outputCount}, {bedrockCacheRead, cacheReadCount}, {bedrockCacheWrite, cacheWriteCount}}
