package check

import (
	"slices"
	"strings"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/ratelimit/config"
)

// warnOfMissingAuthentication looks for limits on consumers where nothing in the file identifies one.
func (c *checker) warnOfMissingAuthentication() {
	var jwt, all kongfile.Index
	for i := range c.plugins {
		p := &c.plugins[i]
		if p.Enabled && authenticates(p.Name) {
			all.Add(p)
		}
		if p.Enabled && p.Name == "jwt" {
			jwt.Add(p)
		}
	}
	for _, in := range c.instances {
		byClaim := countsBy(in, fields.ByJWTClaim)
		byConsumer := countsBy(in, fields.ByConsumer, fields.ByCredential, fields.ByConsumerGroup, fields.ByTag)
		switch {
		case in.Name == config.PreauthName:
			c.warnOfConsumersBeforeAuthentication(in)
			if byClaim || byConsumer {
				c.warnOfUnidentified(in, "this limit runs before authentication, when no consumer is known",
					"set identifier: ip")
			}
		case in.Parent == nil: // Kubernetes attaches plugins through other resources
		case byClaim && !covers(&jwt, in):
			c.warnOfUnidentified(in, "this limit counts by JWT claim, but no jwt plugin in this file covers it",
				"add the jwt plugin")
		case byConsumer && !covers(&all, in):
			c.warnOfUnidentified(in,
				"this limit counts by consumer, but no authentication plugin in this file covers it",
				"add one such as key-auth, or set identifier: ip")
		}
	}
}

// countsBy reports whether some limit of an instance counts by one of the identifiers.
func countsBy(in instance, identifiers ...fields.Identifier) bool {
	return slices.ContainsFunc(in.Limits, func(limit *config.Limit) bool {
		return !hasCustomKey(limit) && limit.Identity.Uses(identifiers...)
	})
}

func hasCustomKey(limit *config.Limit) bool {
	return limit.CustomKey != "" || limit.Expressions.CustomKey != nil
}

func covers(plugins *kongfile.Index, in instance) bool {
	_, found := plugins.First(in.Plugin.Scope)
	return found
}

func (c *checker) warnOfUnidentified(in instance, cause, suggestion string) {
	outcome := ", so its requests are counted by IP address"
	if in.RejectMissing {
		outcome = ", so its requests get 403"
	}
	c.OnField(finding.Warning, *in.Plugin, "identifier", cause+outcome, suggestion)
}

func (c *checker) warnOfConsumersBeforeAuthentication(in instance) {
	const early = config.PreauthName + " runs before any consumer is known"
	if in.Plugin.Scope.Consumer != "" {
		c.Add(finding.Error, in.Line, "consumer", early+", so this instance never applies",
			"use "+config.Name+" for a consumer")
	}
	if len(groupsOf(in)) > 0 {
		c.Add(finding.Warning, in.Line, "", early+", so its groups never match", "")
	}
}

// authenticates goes by name, so as to cover custom plugins too.
func authenticates(plugin string) bool {
	words := []string{"auth", "jwt", "openid", "oidc", "saml", "session"}
	return plugin != config.PreauthName &&
		slices.ContainsFunc(words, func(word string) bool { return strings.Contains(plugin, word) })
}
