// Package sdks runs OpenAI's and Anthropic's own Go clients, with their defaults, against a mock behind Kong
// and kong/examples/llm-tokens.yml. It is a module of its own, so that the product does not depend on them.
package sdks

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	openaioption "github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"

	"rate-limiting-go/test/harness/gatewaytest"
)

func TestMain(m *testing.M) { gatewaytest.Main(m) }

// A company has the example's gateway, and both SDKs with one consumer's key.
type company struct {
	*gatewaytest.Gateway
	t         *testing.T
	provider  *provider
	openai    openai.Client
	anthropic anthropic.Client
}

func newCompany(t *testing.T, key string) *company {
	gatewaytest.NeedBridge(t)
	c := &company{t: t, provider: &provider{}}
	server := httptest.NewServer(c.provider)
	t.Cleanup(server.Close)
	example := gatewaytest.File(t, "kong/examples/llm-tokens.yml")
	c.Gateway = gatewaytest.Load(t, strings.ReplaceAll(example, "http://upstream:8080", server.URL))
	url := c.Nodes[0].URL
	c.openai = openai.NewClient(openaioption.WithBaseURL(url+"/v1"), openaioption.WithAPIKey(key))
	c.anthropic = anthropic.NewClient(anthropicoption.WithBaseURL(url), anthropicoption.WithAPIKey(key))
	return c
}

// spent waits until so many calls are settled, and returns what Redis says the team has spent.
func (c *company) spent(calls int) int64 {
	c.Eventually("all calls are settled in both limits", func() bool {
		return c.Metric("rate_limiting_replies_total") == float64(2*calls) &&
			c.Metric("rate_limiting_unsynced_hits") == 0
	})
	listing := c.On(1).Get("/v1/models", "apikey: bob-key").Expect(200)
	return int64(500_000_000 - listing.Int("X-RateLimit-Remaining-Month"))
}

// A price is the example's, in thousandths of a dollar for a million tokens.
type price usage

var prices = map[string]price{
	"gpt-4o-mini":            {input: 150, cached: 75, output: 600},
	"gpt-4o":                 {input: 2500, cached: 1250, output: 10_000},
	"a-model-of-next-year":   {input: 5000, cached: 5000, output: 25_000},
	"text-embedding-3-small": {input: 20},
	"claude-haiku-4-5":       {input: 1000, cached: 100, written: 1250, output: 5000},
	"claude-sonnet-4-5":      {input: 3000, cached: 300, written: 3750, output: 15_000},
}

// of returns the bill in millionths of a dollar.
func (p price) of(u usage) int64 {
	return (p.input*u.input + p.cached*u.cached + p.written*u.written + p.output*u.output + 999) / 1000
}

// question has 500 tokens, and image has 1.5 MB.
var (
	question = strings.Repeat("The quick brown fox jumps over the lazy dog. ", 50)
	image    = strings.Repeat("iVBORw0KGgoA", 1<<17)
)

func chatParams(model string, withImage bool) openai.ChatCompletionNewParams {
	parts := []openai.ChatCompletionContentPartUnionParam{openai.TextContentPart(question)}
	if withImage {
		url := openai.ChatCompletionContentPartImageImageURLParam{URL: "data:image/png;base64," + image}
		parts = append(parts, openai.ImageContentPart(url))
	}
	messages := []openai.ChatCompletionMessageParamUnion{openai.UserMessage(parts)}
	return openai.ChatCompletionNewParams{Model: model, Messages: messages}
}

func messageParams(model string, withImage bool) anthropic.MessageNewParams {
	blocks := []anthropic.ContentBlockParamUnion{anthropic.NewTextBlock(question)}
	if withImage {
		blocks = append(blocks, anthropic.NewImageBlockBase64("image/png", image))
	}
	messages := []anthropic.MessageParam{anthropic.NewUserMessage(blocks...)}
	return anthropic.MessageNewParams{Model: model, MaxTokens: 4096, Messages: messages}
}

func forOpenAI(u usage) openaioption.RequestOption {
	return openaioption.WithHeader("Want-Usage", u.String())
}

func forAnthropic(u usage) anthropicoption.RequestOption {
	return anthropicoption.WithHeader("Want-Usage", u.String())
}

// streamChat reads a stream as most programs do, which fail on a chunk that has no choice.
func (c *company) streamChat(params openai.ChatCompletionNewParams, u usage) error {
	stream := c.openai.Chat.Completions.NewStreaming(c.t.Context(), params, forOpenAI(u))
	words, reported := 0, int64(0)
	for stream.Next() {
		words += len(stream.Current().Choices)
		if len(stream.Current().Choices) == 0 {
			reported = stream.Current().Usage.CompletionTokens
		}
	}
	if hasAsked := params.StreamOptions.IncludeUsage.Value; words != wordsBeforeStall || hasAsked != (reported > 0) {
		c.t.Errorf("got %d words and a usage of %d, with include_usage %v", words, reported, hasAsked)
	}
	return stream.Err()
}

// callOnce makes a call of one of ten kinds, and returns what the provider would bill for it.
func (c *company) callOnce(kind int, random *rand.Rand) (bill int64, err error) {
	ctx := c.t.Context()
	gpt := []string{"gpt-4o-mini", "gpt-4o", "a-model-of-next-year"}[random.IntN(3)]
	claude := []string{"claude-haiku-4-5", "claude-sonnet-4-5"}[random.IntN(2)]
	withImage := random.IntN(6) == 0
	u := usage{input: 1 + random.Int64N(500), cached: random.Int64N(2) * 333, output: 1 + random.Int64N(300)}
	withWrite := u
	withWrite.written = random.Int64N(200)

	switch kind {
	case 0:
		_, err = c.openai.Chat.Completions.New(ctx, chatParams(gpt, withImage), forOpenAI(u))
	case 1:
		err = c.streamChat(chatParams(gpt, withImage), u)
	case 2:
		params := chatParams(gpt, withImage)
		params.StreamOptions.IncludeUsage = openai.Bool(true)
		err = c.streamChat(params, u)
	case 3:
		input := responses.ResponseNewParamsInputUnion{OfString: openai.String(question)}
		_, err = c.openai.Responses.New(ctx, responses.ResponseNewParams{Model: gpt, Input: input}, forOpenAI(u))
	case 4:
		const model = "text-embedding-3-small"
		input := openai.EmbeddingNewParamsInputUnion{OfString: openai.String(question)}
		_, err = c.openai.Embeddings.New(ctx, openai.EmbeddingNewParams{Model: model, Input: input}, forOpenAI(u))
		return prices[model].of(u), err
	case 5:
		_, err = c.anthropic.Messages.New(ctx, messageParams(claude, withImage), forAnthropic(withWrite))
		return prices[claude].of(withWrite), err
	case 6:
		stream := c.anthropic.Messages.NewStreaming(ctx, messageParams(claude, withImage), forAnthropic(withWrite))
		var message anthropic.Message
		for stream.Next() {
			c.Must(message.Accumulate(stream.Current()))
		}
		return prices[claude].of(withWrite), stream.Err()
	case 7:
		_, err = c.openai.Responses.Get(ctx, "resp_1", responses.ResponseGetParams{}, forOpenAI(u))
		return 0, err
	case 8:
		_, err = c.openai.Models.List(ctx)
		return 0, err
	default:
		params := messageParams(claude, withImage)
		count := anthropic.MessageCountTokensParams{Model: params.Model, Messages: params.Messages}
		_, err = c.anthropic.Messages.CountTokens(ctx, count, forAnthropic(u))
		return 0, err
	}
	return prices[gpt].of(u), err
}

func TestTwoHundredMixedCallsMatchTheBill(t *testing.T) {
	c := newCompany(t, "alice-key")
	random := rand.New(rand.NewPCG(1, 2))
	var bill int64
	for i := range 180 {
		cost, err := c.callOnce(i%10, random)
		c.Must(err)
		bill += cost
	}
	if spent := c.spent(180); spent != bill {
		t.Fatalf("the team has spent %d millionths, and the bill is %d", spent, bill)
	}

	// The client hangs up on the last twenty, so they are estimated.
	cut := usage{input: 500, output: wordsBeforeStall}
	for range 10 {
		chat := c.openai.Chat.Completions.NewStreaming(t.Context(), chatParams("gpt-4o", false),
			forOpenAI(cut), openaioption.WithHeader("Want-Stall", "1"))
		message := c.anthropic.Messages.NewStreaming(t.Context(), messageParams("claude-sonnet-4-5", false),
			forAnthropic(cut), anthropicoption.WithHeader("Want-Stall", "1"))
		for range wordsBeforeStall {
			chat.Next()
			message.Next()
		}
		c.Must(errors.Join(chat.Err(), message.Err(), chat.Close(), message.Close()))
	}
	cutBill := 10 * (prices["gpt-4o"].of(cut) + prices["claude-sonnet-4-5"].of(cut))
	estimate := c.spent(201) - bill // spent has made a call too
	t.Logf("180 calls were charged their bill of %d; 20 that were cut off %d for %d", bill, estimate, cutBill)
	if estimate*10 < cutBill*7 || estimate*10 > cutBill*13 {
		t.Error("the estimate is off by more than 30%")
	}
	if got := c.Metric("rate_limiting_replies_total", "cost=estimated"); got != 2*20 {
		t.Errorf("the metrics show %v estimates in the two limits, want 40", got)
	}
}

func TestASpentBudgetGivesEachSDKTheMessageAtOnce(t *testing.T) {
	c := newCompany(t, "alice-key")
	_, err := c.openai.Chat.Completions.New(t.Context(), chatParams("gpt-4o", false), forOpenAI(usage{output: 6e7}))
	c.Must(err)
	if spent := c.spent(1); spent != 500_000_000 {
		t.Fatalf("the team has spent %d millionths", spent)
	}

	// Bob is in the same team. An SDK that slept until the month's end would meet the deadline.
	const message = "Your team has spent this month's budget."
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	_, err = c.openai.Chat.Completions.New(ctx, chatParams("gpt-4o", false), openaioption.WithAPIKey("bob-key"))
	const refused = http.StatusTooManyRequests
	if e, ok := errors.AsType[*openai.Error](err); !ok || e.StatusCode != refused || e.Message != message {
		t.Errorf("OpenAI's SDK returned %v", err)
	}
	_, err = c.anthropic.Messages.New(ctx, messageParams("claude-haiku-4-5", false),
		anthropicoption.WithAPIKey("bob-key"))
	e, ok := errors.AsType[*anthropic.Error](err)
	if !ok || e.StatusCode != refused || e.Type() != "rate_limit_error" || !strings.Contains(e.Error(), message) {
		t.Errorf("Anthropic's SDK returned %v", err)
	}
	if refusals := c.Metric("rate_limiting_decisions_total", "outcome=limited"); refusals != 2 {
		t.Errorf("the SDKs were refused %v times, want once each", refusals)
	}
}
