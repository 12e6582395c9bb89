package main

import (
	"slices"
	"time"

	"rate-limiting-go/test/harness"
)

// A limiter is a plugin and the way in which Kong runs it, named as in -contestants.
type limiter string

const (
	none        limiter = "none"
	headers     limiter = "headers" // a Lua plugin that only sets a limiter's headers
	bundled     limiter = "bundled"
	bridge      limiter = "bridge"
	expressions limiter = "expressions" // the bridge, with its key, limit and condition from CEL
	release     limiter = "release"     // the bridge and the server of the commit in -release
	pdk         limiter = "pdk"
)

// The bridge runs near those that it is compared with most closely.
var limiters = []limiter{none, bundled, headers, expressions, bridge, release, pdk}

var limiterTitles = map[limiter]string{
	none:        "no limiter",
	headers:     "headers only",
	bundled:     "bundled plugin",
	bridge:      "bridge",
	expressions: "bridge with expressions",
	release:     "earlier release",
	pdk:         "go-pdk",
}

// counts reports whether the limiter counts requests, and so has modes.
func (l limiter) counts() bool { return l != none && l != headers }

// hasServer reports whether the limiter is this project's.
func (l limiter) hasServer() bool { return l.counts() && l != bundled }

// installed returns the limiter whose rate-limiting-go this one's Kong loads. It can load only one.
func (l limiter) installed() limiter {
	if l == release || l == pdk {
		return l
	}
	return bridge
}

func (l limiter) frontEnd() harness.FrontEnd {
	if l == pdk {
		return harness.PDK
	}
	return harness.Bridge
}

// A mode is where a limiter counts, named as in -modes.
type mode string

const (
	synchronous mode = "synchronous"
	local       mode = "local"
	batched     mode = "batched"
)

var modes = []mode{synchronous, local, batched}

// syncRate is the interval of every batched limiter.
const syncRate = 100 * time.Millisecond

// A contestant is a limiter in one mode. To Kong it is a consumer with the plugin attached.
type contestant struct {
	limiter limiter
	mode    mode // empty if the limiter does not count
}

// in returns the limiter's contestant for a mode.
func (l limiter) in(m mode) contestant {
	if !l.counts() {
		return contestant{limiter: l}
	}
	return contestant{limiter: l, mode: m}
}

// contestantsOf returns those of the chosen limiters and modes that take part in s.
func contestantsOf(s scenario, limiters []limiter, modes []mode) (list []contestant) {
	for _, m := range modes {
		for _, l := range limiters {
			takesPart := slices.Contains(s.limiters, l) && slices.Contains(s.modes, m)
			if takesPart && !slices.Contains(list, l.in(m)) {
				list = append(list, l.in(m))
			}
		}
	}
	return list
}

func (c contestant) usesRedis() bool { return c.mode == synchronous || c.mode == batched }

// String returns the contestant's username and API key.
func (c contestant) String() string {
	if !c.limiter.counts() {
		return string(c.limiter)
	}
	return string(c.limiter) + "-" + string(c.mode)
}

func (c contestant) title() string {
	if !c.limiter.counts() {
		return limiterTitles[c.limiter]
	}
	return limiterTitles[c.limiter] + ", " + string(c.mode)
}
