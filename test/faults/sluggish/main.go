// Command sluggish is the rate limiter with a bug, for the fault tests: it never finishes reading a request
// whose query is "stuck", and reads one whose query is "slow" until the file that SLUGGISH_UNTIL names exists.
package main

import (
	"os"
	"time"

	"rate-limiting-go/plugin/engine"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/ratelimit"
	"rate-limiting-go/plugin/server"
)

func main() {
	p := ratelimit.Plugin()
	start := p.Start
	p.Start = func(env *server.Env) (server.Runtime, error) {
		sound, err := start(env)
		return runtime{Runtime: sound, env: env}, err
	}
	server.Main(p)
}

type runtime struct {
	server.Runtime
	env *server.Env
}

func (rt runtime) NewEngine(config []byte) (engine.Engine, error) {
	sound, err := rt.Runtime.NewEngine(config)
	return bug{Engine: sound, env: rt.env}, err
}

type bug struct {
	engine.Engine
	env *server.Env
}

func (b bug) Begin(request facts.Source) engine.Request {
	switch request.Get(facts.Query) {
	case "stuck":
		select {}
	case "slow":
		if request.Get(facts.Body) != "" {
			b.env.Log.Warn("reading a slow body")
			awaitFile(os.Getenv("SLUGGISH_UNTIL"))
		}
	}
	return b.Engine.Begin(request)
}

func awaitFile(path string) {
	for {
		_, err := os.Stat(path)
		if err == nil {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
}
