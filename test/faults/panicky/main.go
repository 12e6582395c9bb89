// Command panicky is the rate limiter with a bug, for the fault tests: an instance whose config
// holds the word "panic" does so on every request.
package main

import (
	"bytes"

	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/ratelimit"
	"rate-limiting-go/plugin/server"
)

func main() {
	p := ratelimit.Plugin()
	start := p.Start
	p.Name = "panicky"
	p.Start = func(env *server.Env) (server.Runtime, error) {
		sound, err := start(env)
		return runtime{sound}, err
	}
	server.Main(p)
}

type runtime struct{ server.Runtime }

func (rt runtime) NewEngine(config []byte) (engine.Engine, error) {
	sound, err := rt.Runtime.NewEngine(config)
	if bytes.Contains(config, []byte(`"panic"`)) {
		return bug{sound}, err
	}
	return sound, err
}

type bug struct{ engine.Engine }

func (bug) Begin(request facts.Source) engine.Request {
	panic("a bug in the handler of " + request.Get(facts.Path))
}
