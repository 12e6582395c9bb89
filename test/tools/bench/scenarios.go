package main

import (
	"net/http"
	"strings"
	"time"

	"rate-limiting-go/test/harness"
)

// A scenario is a Kong, a limit and the traffic that every contestant gets.
type scenario struct {
	name, title string
	limiters    []limiter
	modes       []mode
	heats       int

	workers, connections int
	keys                 int // values of keyHeader that count apart; with 0, the consumer is the key
	limit                int // in each window
	status               int // of every response; 0 in the scenario that counts admissions

	prompt  int    // the size in bytes of the LLM request that is posted; with 0, requests are GETs
	reply   string // the upstream's path
	onReply string // the value of that field in this plugin's config
	cost    int    // that each request should be charged, if the reply decides it
	plans   bool   // this plugin has the config of plansFile, and the bundled one the same two windows
}

const (
	keyHeader = "X-Client"
	unreached = 1_000_000_000
)

// hot is the plainest scenario. Each of the others says how it differs.
var hot = scenario{
	name: "hot", title: "Admitted, one key", limiters: limiters, modes: modes, heats: 14,
	workers: 1, connections: 32, limit: unreached, status: http.StatusOK, reply: "/plain",
}

var scenarios = []scenario{
	hot,
	variant("refused", "Refused, with the audit record", func(s *scenario) {
		s.limiters = []limiter{none, bundled, bridge, release, pdk}
		s.heats = 18
		s.limit = 1
		s.status = http.StatusTooManyRequests
	}),
	variant("many", "Admitted, 100,000 keys", func(s *scenario) {
		s.heats = 10
		s.keys = 100_000
	}),
	variant("one-connection", "Admitted, one connection", func(s *scenario) {
		s.heats = 8
		s.connections = 1
	}),
	variant("two-workers", "Admitted, two workers", func(s *scenario) {
		s.heats = 10
		s.workers = 2
	}),
	variant("cost-header", "Cost from a reply's header", func(s *scenario) {
		s.modes = []mode{synchronous}
		s.heats = fullHeats
		s.reply = "/priced"
		s.onReply = "{cost_header: " + costHeader + "}"
		s.cost = replyCost
	}),
	variant("tokens", "LLM tokens, a prompt of 1 KB", func(s *scenario) {
		s.limiters = []limiter{none, bridge, release}
		s.heats = 12
		s.countTokens(1000)
	}),
	variant("long-prompt", "LLM tokens, a prompt of 100 KB", func(s *scenario) {
		s.limiters = []limiter{none, bridge}
		s.heats = fullHeats
		s.countTokens(100_000)
	}),
	variant("plans", "The example of SaaS plans", func(s *scenario) {
		s.limiters = []limiter{none, bundled, bridge}
		s.modes = []mode{synchronous}
		s.heats = fullHeats
		s.plans = true
	}),
	variant("overshoot", "Overshoot", func(s *scenario) {
		s.limiters = []limiter{bundled, bridge, pdk}
		s.heats = fullHeats
		s.workers = 2 // with one, nothing races
		s.keys = 1
		s.limit = 100
		s.status = 0
	}),
}

func variant(name, title string, change func(*scenario)) scenario {
	s := hot
	s.name = name
	s.title = title
	s.limiters = []limiter{none, bundled, bridge, release}
	change(&s)
	return s
}

func (s *scenario) countTokens(prompt int) {
	s.prompt = prompt
	s.reply = "/stream"
	s.onReply = "{llm_tokens: {input: 1, output: 1}}"
	s.cost = promptTokens + streamEvents
}

// body returns a request to OpenAI's chat API of about the scenario's size, or "" if it has no prompt.
func (s scenario) body() string {
	if s.prompt == 0 {
		return ""
	}
	const text = `Review this function, and say why the \"retry\" loop can run forever.\n\n` +
		`func fetch(url string) error {\n\tfor err := get(url); err != nil; {\n\t\twait(2)\n\t}\n}\n`
	return `{"model":"gpt-4o-mini","stream":true,"stream_options":{"include_usage":true},"max_tokens":500,` +
		`"messages":[{"role":"user","content":"` + strings.Repeat(text, s.prompt/len(text)) + `"}]}`
}

func (s scenario) isTimed() bool { return s.status != 0 }

// statusOf returns the status of each response to c.
func (s scenario) statusOf(c contestant) int {
	if c.limiter == none {
		return http.StatusOK
	}
	return s.status
}

// request returns c's request, which is counted under key if the scenario has keys.
func (s scenario) request(c contestant, key string) harness.Request {
	r := harness.Request{Path: apiPath, Headers: []string{"Apikey: " + c.String()}, Timeout: 10 * time.Second}
	if s.keys > 0 {
		r.Headers = append(r.Headers, keyHeader+": "+key)
	}
	if s.prompt > 0 {
		r.Method = http.MethodPost
		r.Headers = append(r.Headers, "Content-Type: application/json")
		r.Body = s.body()
	}
	return r
}
