package check

import (
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/plugin/backpressure"
)

// A guard is a valid instance of backpressure-go.
type guard struct {
	line int
	*backpressure.Config
}

func (c *checker) backpressure(p kongfile.Plugin) {
	values, ok := c.validate(p, backpressure.Schema)
	if !ok {
		return
	}
	resolved, err := backpressure.Resolve(values, "")
	if err != nil {
		c.refuseUnresolved(p, err)
		return
	}
	if !p.Enabled {
		return
	}
	for _, lane := range resolved.Lanes {
		c.nameGroups(lane.Groups...)
	}
	if resolved.Redis == nil {
		c.warnOfLocalCounting(p, values)
	}

	first, shared := c.guards[resolved.Namespace]
	switch {
	case resolved.Namespace == "":
	case !shared:
		c.guards[resolved.Namespace] = guard{line: p.Line, Config: resolved}
	case store(first.Redis) != store(resolved.Redis):
		c.warnOfConflict(p, first.line, countsElsewhere)
	case first.Concurrency != resolved.Concurrency || first.MaxRate != resolved.MaxRate:
		c.warnOfConflict(p, first.line, "whose max_concurrent, min_concurrent, latency_target or max_rate differs")
	}
}
