package llm

import "strings"

// A role is what a value in a reply means.
type role uint8

// The counts come first, so that they can index an array.
const (
	promptCount     role = iota // the whole input; a cache count beside it is a part of it
	inputCount                  // the input, without cacheReadApart and cacheWriteApart
	toolInputCount              // more input, which the provider's own tools added
	itemInputCount              // the input of one of several items
	cacheReadPart               // input that came from a cache, and is in promptCount or inputCount too
	cacheWritePart              // the same for input that was put in a cache
	cacheReadOfChat             // the same as cacheReadPart, but only beside a promptCount
	cacheReadApart              // input that came from a cache, and is not in inputCount
	cacheWriteApart             // the same for input that was put in a cache
	outputCount
	thoughtCount  // more output
	totalCount    // it may have tokens that no other count has
	audioHint     // if positive, those are input
	reasoningHint // if positive, they are output after all

	container   // only what is inside matters
	opening     // it holds the counts with which a stream begins, which are not the last
	pass        // it holds the counts of one of the times that a model ran
	passType    // what that pass was for
	modelName   // the model that answered
	newText     // a model wrote every string in it
	newString   // the same, but only if it is a string
	wholeText   // as newText, but a stream may have sent it in pieces before
	jobStatus   // one of pendingStatuses if the model has yet to answer
	textless    // an answer that has no text: an error, a refusal or an embedding
	measurement // the length of a prompt that no model ran on
)

const countRoles = container

// A row gives a role to the values at some paths. In a path, "[]" stands for each element of an array.
// Paths are separated by spaces, and each of them lies under each of those in under.
type row struct {
	under, paths string
	role         role
}

// usageObjects are where the APIs that follow OpenAI, Anthropic, Cohere or Bedrock's Converse have their counts.
const usageObjects = "usage response.usage message.usage x_groq.usage interaction.usage usage.iterations[] " +
	"usage.billed_units delta.usage.billed_units meta.billed_units response.meta.billed_units " +
	"choices[].usage"

// geminiObjects are where Gemini has its counts. Its Code Assist API wraps a reply in "response".
const geminiObjects = "usageMetadata response.usageMetadata"

// places is all that this package knows of the shape of each API's replies. A path starts at a whole reply,
// or at one event of a stream. No count may lie where a model or a client chooses the keys, as they do in
// a tool call's arguments and in "metadata".
var places = []row{
	// OpenAI's chat API, and its many copies.
	{usageObjects, "prompt_tokens", promptCount},
	{usageObjects, "completion_tokens", outputCount},
	{usageObjects, "total_tokens", totalCount},
	{usageObjects, "prompt_tokens_details.cached_tokens prompt_cache_hit_tokens num_cached_tokens", cacheReadPart},
	{"usage choices[].usage", "cached_tokens", cacheReadOfChat},
	{usageObjects, "prompt_tokens_details.cache_write_tokens", cacheWritePart},
	{usageObjects, "prompt_tokens_details.cache_creation_input_tokens", cacheWritePart},
	{usageObjects, "prompt_tokens_details.audio_tokens prompt_audio_seconds", audioHint},
	{usageObjects, "completion_tokens_details.reasoning_tokens", reasoningHint},
	{"choices[]", "delta message text", newText},
	{"", "model", modelName},
	{"", "error response.error", textless},

	// OpenAI's Responses, images and transcriptions, Anthropic and Cohere.
	{usageObjects, "input_tokens", inputCount},
	{usageObjects, "output_tokens", outputCount},
	{usageObjects, "input_tokens_details.cached_tokens", cacheReadPart},
	{usageObjects, "input_tokens_details.cache_write_tokens", cacheWritePart},
	{usageObjects, "cache_read_input_tokens", cacheReadApart},
	{usageObjects, "cache_creation_input_tokens", cacheWriteApart},
	{"", "message.usage", opening},
	{"", "usage.iterations[]", pass},
	{"", "usage.iterations[].type", passType},
	{"", "response.model message.model usage.iterations[].model", modelName},
	{"", "delta completion message.content message.thinking message.tool_calls", newText},
	{"", "content output text response.output generations[].text", wholeText},
	{"", "status", jobStatus},
	{"", "input_tokens", measurement},

	// Gemini, its Interactions API and Vertex's embeddings.
	{geminiObjects, "promptTokenCount", inputCount},
	{geminiObjects, "toolUsePromptTokenCount", toolInputCount},
	{geminiObjects, "cachedContentTokenCount", cacheReadPart},
	{geminiObjects, "candidatesTokenCount responseTokenCount", outputCount},
	{geminiObjects, "thoughtsTokenCount", thoughtCount},
	{geminiObjects, "totalTokenCount", totalCount},
	{usageObjects, "total_input_tokens", inputCount},
	{usageObjects, "total_tool_use_tokens", toolInputCount},
	{usageObjects, "total_cached_tokens", cacheReadPart},
	{usageObjects, "total_output_tokens", outputCount},
	{usageObjects, "total_thought_tokens", thoughtCount},
	{"", "predictions[].embeddings.statistics.token_count", itemInputCount},
	{"", "predictions[].embeddings.values embeddings[].values embedding promptFeedback", textless},
	{"", "modelVersion response.modelVersion interaction.model", modelName},
	{"candidates[] response.candidates[]", "content.parts[].text content.parts[].functionCall", newText},
	{"", "totalTokens", measurement},

	// Bedrock's Converse and InvokeModel.
	{usageObjects, "inputTokens", inputCount},
	{usageObjects, "outputTokens", outputCount},
	{usageObjects, "totalTokens", totalCount},
	{usageObjects, "cacheReadInputTokens cacheReadInputTokenCount", cacheReadApart},
	{usageObjects, "cacheWriteInputTokens cacheWriteInputTokenCount", cacheWriteApart},
	{"amazon-bedrock-invocationMetrics", "inputTokenCount", inputCount},
	{"amazon-bedrock-invocationMetrics", "outputTokenCount", outputCount},
	{"amazon-bedrock-invocationMetrics", "cacheReadInputTokenCount", cacheReadApart},
	{"amazon-bedrock-invocationMetrics", "cacheWriteInputTokenCount", cacheWriteApart},
	{"", "inputTextTokenCount prompt_token_count", inputCount},
	{"", "results[].tokenCount generation_token_count", outputCount},
	{"", "contentBlockDelta.delta generation outputText results[].outputText outputs[].text", newText},
	{"", "inputTokens", measurement},

	// Ollama. Its text is a string in "response", where others have an object.
	{"", "prompt_eval_count", inputCount},
	{"", "eval_count", outputCount},
	{"", "response", newString},

	// llama.cpp, watsonx, Aleph Alpha and Hugging Face's text generation.
	{"", "tokens_evaluated results[].input_token_count num_tokens_prompt_total", inputCount},
	{"", "tokens_predicted results[].generated_token_count num_tokens_generated", outputCount},
	{"", "model_id", modelName},
	{"", "results[].generated_text completions[].completion token.text", newText},
	{"", "generated_text", wholeText},

	// DashScope's jobs.
	{"", "output.task_status", jobStatus},
}

// pendingStatuses are what the APIs call a job that has yet to run.
var pendingStatuses = []string{"queued", "validating", "in_progress", "PENDING", "RUNNING"}

// countHeaders are where Bedrock's InvokeModel reports usage, since each of its models has its own body.
var countHeaders = []struct {
	name string
	role role
}{
	{"x-amzn-bedrock-input-token-count", inputCount},
	{"x-amzn-bedrock-output-token-count", outputCount},
	{"x-amzn-bedrock-cache-read-input-token-count", cacheReadApart},
	{"x-amzn-bedrock-cache-write-input-token-count", cacheWriteApart},
}

// A place is a node in the tree of all paths.
type place struct {
	role    role
	members map[string]*place
	element *place
}

// document is the place of a whole reply, or of one event.
var document = plant(places)

func plant(rows []row) *place {
	root := &place{role: container}
	for _, row := range rows {
		for parent := range strings.SplitSeq(row.under, " ") {
			for path := range strings.SplitSeq(row.paths, " ") {
				root.grow(parent).grow(path).role = row.role
			}
		}
	}
	return root
}

// grow returns the place at a path under p, and adds it if it is new.
func (p *place) grow(path string) *place {
	for step := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '.' }) {
		name, isArray := strings.CutSuffix(step, "[]")
		if p.members == nil {
			p.members = map[string]*place{}
		}
		if p.members[name] == nil {
			p.members[name] = &place{role: container}
		}
		p = p.members[name]
		if isArray && p.element == nil {
			p.element = &place{role: container}
		}
		if isArray {
			p = p.element
		}
	}
	return p
}
