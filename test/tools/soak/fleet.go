package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/redistest"
)

const (
	maxKeys = 1000 // so small that every flood overfills the table
	limit   = 200  // a day, for each client
)

// Each route is named for its mode, and has a namespace of that name.
var routes = []string{"synchronous", "batched"}

const config = `
services:
  - name: api
    url: http://upstream:8080
    routes:
      - name: synchronous
        paths: [/synchronous]
        plugins: [{name: rate-limiting-go, config: {namespace: synchronous, %[1]s, %[2]s}}]
      - name: batched
        paths: [/batched]
        plugins: [{name: rate-limiting-go, config: {namespace: batched, sync_rate: 0.2, %[1]s, %[2]s}}]
      - name: bodies
        paths: [/bodies]
        plugins:
          - name: rate-limiting-go
            config: {namespace: bodies, identifier: body, parameter: client, %[1]s}
`

// Only the bridge sees replies. A stream reserves nothing and reports one token, so it is in Redis as one hit
// if its end was settled.
const streamsConfig = `
      - name: streams
        paths: [/streams]
        strip_path: false
        plugins:
          - name: rate-limiting-go
            config: {namespace: streams, on_reply: {reserve: 0, llm_tokens: {output: 1}}, %[1]s, %[2]s}
`

// A fleet is the nodes, their Redis and the network between them.
type fleet struct {
	stacks   []*harness.Stack
	upstream upstream
	nodes    []*node
	redis    *redistest.Server
	network  *toxiproxy.Proxy
	clients  clients
}

// startFleet returns a fleet that the caller closes.
func startFleet() (*fleet, error) {
	redis, err := redistest.Start(redistest.Options{})
	if err != nil {
		return nil, err
	}
	port := redistest.FreePort()
	toxics := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.New(io.Discard))
	f := &fleet{
		redis:   redis,
		network: toxiproxy.NewProxy(toxics, "redis", fmt.Sprint("127.0.0.1:", port), redis.Addr()),
	}
	if err := f.network.Start(); err != nil {
		redis.Close()
		return nil, err
	}
	for _, kind := range kinds {
		err := f.addNode(kind, port)
		if err != nil {
			return nil, errors.Join(err, f.close())
		}
	}
	return f, nil
}

// addNode starts a node in a stack of its own, since go-pdk takes no config that charges by the reply.
func (f *fleet) addNode(kind kind, redisPort int) error {
	opts := harness.Options{
		Gateway:     harness.Kong,
		FrontEnds:   []harness.FrontEnd{harness.Bridge},
		Launched:    kind == launched,
		Upstream:    &f.upstream,
		ServerFlags: []string{"-max-keys", fmt.Sprint(maxKeys)},
	}
	declared := config + streamsConfig
	if kind == byPDK {
		opts.FrontEnds[0] = harness.PDK
		declared = config
	}
	daily := fmt.Sprintf("limit: [%d], window_size: [86400], redis: {host: 127.0.0.1, port: %d}", limit, redisPort)
	opts.Config = fmt.Sprintf(declared, daily, "identifier: header, header_name: "+clientHeader)

	stack, err := harness.Start(opts)
	if err != nil {
		return err
	}
	f.stacks = append(f.stacks, stack)
	f.nodes = append(f.nodes, &node{Node: stack.Nodes[0], kind: kind, answered: harness.Tally{}})
	if kind == launched {
		return stack.Nodes[0].Limiter.AwaitLaunch()
	}
	return nil
}

func (f *fleet) close() (err error) {
	for _, stack := range f.stacks {
		err = errors.Join(err, stack.Close())
	}
	f.network.Stop()
	f.redis.Close()
	return err
}

// trouble puts Redis in a state, and returns the way back to health.
func (f *fleet) trouble(state redisState) (heal func() error, err error) {
	switch state {
	case slow:
		const toxic = `{"stream": "downstream", "type": "latency", "attributes": {"latency": 1550, "jitter": 350}}`
		_, err := f.network.Toxics.AddToxicJson(strings.NewReader(toxic))
		return func() error { f.network.Toxics.ResetToxics(context.Background()); return nil }, err
	case frozen:
		return f.redis.Resume, f.redis.Stall()
	case cutOff:
		f.network.Stop()
		return f.network.Start, nil
	default:
		return func() error { return nil }, nil
	}
}

// logTails returns the ends of the logs, which are removed with the fleet.
func (f *fleet) logTails() string {
	var all strings.Builder
	tail := func(title, text string) {
		lines := strings.SplitAfter(text, "\n")
		fmt.Fprintf(&all, "\n%s ends:\n%s", title, strings.Join(lines[max(len(lines)-12, 0):], ""))
	}
	for _, n := range f.nodes {
		tail(fmt.Sprintf("Kong's log on the %s node", n.kind), n.Log())
		tail("Its server's log", n.Limiter.Log())
	}
	return all.String()
}
