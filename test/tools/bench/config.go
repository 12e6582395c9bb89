package main

import (
	"fmt"
	"strings"
)

const (
	pluginName    = "rate-limiting-go"
	headersPlugin = "only-headers"

	apiPath  = "/api"
	fillPath = "/fill" // is counted like apiPath, and answered by Kong itself

	threeExpressions = `{custom_key: 'consumer.username', condition: 'http.method != "OPTIONS"', ` +
		`limit: ['http.headers.x_tier == "gold" ? 2000000000 : 1000000000']}`
)

// declare returns the declarative configuration of a limiter's Kong. It has all the contestants that it can load,
// because Kong spends time on every plugin that is configured, whether or not it applies to the request.
func (r *rig) declare(l limiter) string {
	var b strings.Builder
	fmt.Fprintf(&b, "services:\n- name: api\n  url: http://%s%s\n", r.upstream.addr, r.scenario.reply)
	b.WriteString("  plugins: [{name: key-auth}]\n  routes:\n")
	fmt.Fprintf(&b, "  - {name: api, paths: [%s]}\n", apiPath)
	if r.scenario.needsFilling() {
		const answer = "{name: request-termination, config: {status_code: 200}}"
		fmt.Fprintf(&b, "  - {name: fill, paths: [%s], plugins: [%s]}\n", fillPath, answer)
	}
	b.WriteString("consumers:\n")
	for _, c := range r.contestants {
		if c.limiter.hasServer() && c.limiter.installed() != l.installed() {
			continue
		}
		fmt.Fprintf(&b, "- username: %[1]s\n  keyauth_credentials: [{key: %[1]s}]\n", c)
		if r.scenario.plans {
			fmt.Fprintf(&b, "  tags: %s\n", planTags)
		}
		if c.limiter != none {
			name, settings := r.plugin(c)
			fmt.Fprintf(&b, "  plugins: [{name: %s, config: {%s}}]\n", name, strings.Join(settings, ", "))
		}
	}
	return b.String()
}

// plugin returns the name of c's plugin, and its config as YAML pairs. With fault_tolerant off, a
// limiter that loses Redis or its server fails the status check instead of looking fast.
func (r *rig) plugin(c contestant) (name string, settings []string) {
	if c.limiter == headers {
		return headersPlugin, nil
	}
	s := r.scenario
	add := func(when bool, format string, args ...any) {
		if when {
			settings = append(settings, fmt.Sprintf(format, args...))
		}
	}
	store := "local"
	if c.usesRedis() {
		store = "redis"
		add(true, "redis: {host: 127.0.0.1, port: %d}", r.redis[c.limiter].Port)
	}
	add(true, "fault_tolerant: false")
	add(c.mode == batched, "sync_rate: %v", syncRate.Seconds())
	switch {
	case c.limiter == bundled && s.onReply != "":
		add(true, "policy: %s, limits: {units: {day: %d}}", store, s.limit)
		return "response-ratelimiting", settings
	case c.limiter == bundled:
		add(true, "policy: %s", store)
		add(!s.plans, "day: %d", s.limit)
		add(s.plans, "month: %[1]d, minute: %[1]d", s.limit)
		add(s.keys > 0, "limit_by: header, header_name: %s", keyHeader)
		return "rate-limiting", settings
	case s.plans:
		return pluginName, append(settings, r.plans)
	default:
		add(true, "strategy: %s, limit: [%d], window_size: [86400]", store, s.limit)
		add(s.keys > 0, "identifier: header, header_name: %s", keyHeader)
		add(s.onReply != "", "on_reply: %s", s.onReply)
		add(c.limiter == expressions, "expressions: %s", threeExpressions)
		// The two modes on Redis share their keys, as the bundled plugin's do.
		add(s.needsFilling(), "namespace: %s", store)
		return pluginName, settings
	}
}
