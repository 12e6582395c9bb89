package ratelimit

import (
	"net/http"
	"slices"

	"rate-limiting-go/plugin/expression"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/identity"
	"rate-limiting-go/plugin/ratelimit/config"
)

// Needs returns the facts that planning reads.
func (p *Planner) Needs() facts.Needs {
	cfg := p.cfg
	var needs facts.Needs
	for _, limit := range cfg.Limits {
		own := NeedsOf(limit)
		needs.Require(own.Always...)
		needs.Allow(own.Sometimes...)
		needs.Reply = append(needs.Reply, own.Reply...)
	}
	slices.Sort(needs.Reply)
	needs.Reply = slices.Compact(needs.Reply)
	needs.Allow(identity.FallbackFacts...)
	if len(cfg.GroupTags) > 0 || readsTerms(cfg) {
		needs.Require(facts.Consumer...)
	}
	if len(cfg.Bypass.IPs) > 0 {
		needs.Require(facts.IP)
	}
	if cfg.Bypass.HeaderName != "" {
		needs.Require(facts.Header(cfg.Bypass.HeaderName))
	}
	if cfg.UsagePath != "" {
		needs.Require(facts.Path)
	}
	return needs
}

// NeedsOf returns the facts that one limit reads.
func NeedsOf(limit *config.Limit) facts.Needs {
	var needs facts.Needs
	needs.Require(conditionFacts(&limit.When)...)
	if methods := limit.When.Methods; len(methods) > 0 && !slices.Contains(methods, http.MethodPost) {
		needs.Allow(methodOverrides...)
	}

	require := needs.Require
	if len(needs.Always) > 0 { // only the requests that meet the conditions need the rest
		require = needs.Allow
	} else if readsBodyFirst(limit) {
		needs.Require(facts.Body)
	}
	require(identity.Facts(&limit.Identity)...)
	if len(limit.Groups) > 0 || len(limit.NotifyAt) > 0 {
		require(facts.Consumer...)
	}
	for _, e := range limit.Expressions.OfRequest() {
		require(e.Needs().Always...)
	}
	reserveNeeds(&needs, limit, require)
	return needs
}

// readsBodyFirst reports whether a limit reads the body before its expression has ruled out any request.
func readsBodyFirst(limit *config.Limit) bool {
	if condition := limit.Expressions.Condition; condition != nil {
		return condition.ReadsBody()
	}
	return limit.Identity.Uses(fields.ByBody) ||
		slices.ContainsFunc(limit.Expressions.OfRequest(), (*expression.Expression).ReadsBody)
}
