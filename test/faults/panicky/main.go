// Command panicky is the rate limiter with a bug, for the fault tests: an instance whose config
// holds the word "panic" does so on every request.
package main

import (
	"bytes"
	"context"

	"rate-limiting-go/plugin/kong"
	"rate-limiting-go/plugin/ratelimit"
	"rate-limiting-go/plugin/server"
)

func main() {
	p := ratelimit.Plugin()
	start := p.Start
	p.Name, p.Start = "panicky", func(env *server.Env) (server.Runtime, error) {
		sound, err := start(env)
		return runtime{sound}, err
	}
	server.Main(p)
}

type runtime struct{ server.Runtime }

func (rt runtime) NewInstance(config []byte) (server.Instance, error) {
	if bytes.Contains(config, []byte(`"panic"`)) {
		return bug{}, nil
	}
	return rt.Runtime.NewInstance(config)
}

type bug struct{}

// Handle leaves a call to Kong unanswered, which is the hardest moment to recover from.
func (bug) Handle(_ context.Context, e *kong.Event) error {
	e.AskVar("content_type", new(string))
	panic("a bug in the handler")
}
