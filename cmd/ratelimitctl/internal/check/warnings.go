package check

import (
	"slices"
	"strings"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/ratelimit/config"
	"rate-limiting-go/plugin/schema"
)

// onField is [finding.Log.AddCommon] for a field at the top of an instance's config.
func (c *checker) onField(severity finding.Severity, p kongfile.Plugin, field, message, suggestion string) {
	c.AddCommon(severity, c.file.LineOf(p, schema.Path{}.Field(field)), field, message, suggestion)
}

// warnOfLocalCounting looks at an instance that names no Redis. Without a strategy that is the usual
// setup, in which the plugin server's environment names one.
func (c *checker) warnOfLocalCounting(p kongfile.Plugin, values schema.Values) {
	if values.Has("strategy") {
		c.onField(finding.Warning, p, "strategy", "with local, each node counts by itself, so N nodes admit N times the limit",
			"set strategy: redis to share one count")
	} else {
		c.onField(finding.Note, p, "strategy", "is unset, so the nodes share one count only if the plugin server has "+fields.RedisURLEnv, "")
	}
}

func (c *checker) noteBridge(l limit) {
	if l.Name == config.PreauthName {
		c.AddCommon(finding.Note, l.Line, "", config.PreauthName+" needs the bridge, and its name under plugins in kong.conf", "")
	}
	if slices.ContainsFunc(l.Limits, func(own *config.Limit) bool { return own.OnReply != nil }) {
		c.onField(finding.Note, *l.Plugin, "on_reply", "needs the bridge; a Kong without it refuses this config", "")
	}
}

// warnOfMissingAuthentication looks for limits on consumers where nothing in the file identifies one.
func (c *checker) warnOfMissingAuthentication() {
	jwt, all := &kongfile.Index{}, &kongfile.Index{}
	for i := range c.plugins {
		if p := &c.plugins[i]; p.Enabled && authenticates(p.Name) {
			if all.Add(p); p.Name == "jwt" {
				jwt.Add(p)
			}
		}
	}
	for _, l := range c.limits {
		var by []fields.Identifier
		for _, own := range l.Limits {
			by = append(by, own.Identity.By...)
		}
		byClaim, byConsumer := slices.Contains(by, fields.ByJWTClaim), slices.ContainsFunc(by, needsConsumer)
		warn := func(cause, suggestion string) {
			outcome := ", so its requests are counted by IP address"
			if l.RejectMissing {
				outcome = ", so its requests get 403"
			}
			c.OnField(finding.Warning, *l.Plugin, "identifier", cause+outcome, suggestion)
		}
		lacks := func(plugins *kongfile.Index) bool {
			_, found := plugins.First(l.Plugin.Scope)
			return !found
		}

		switch {
		case l.Name == config.PreauthName:
			c.warnOfConsumersBeforeAuthentication(l)
			if byClaim || byConsumer {
				warn("this limit runs before authentication, when no consumer is known", "set identifier: ip")
			}
		case l.Parent == nil: // Kubernetes attaches plugins through other resources
		case byClaim && lacks(jwt):
			warn("this limit counts by JWT claim, but no jwt plugin in this file covers it", "add the jwt plugin")
		case byConsumer && lacks(all):
			warn("this limit counts by consumer, but no authentication plugin in this file covers it", "add one such as key-auth, or set identifier: ip")
		}
	}
}

func (c *checker) warnOfConsumersBeforeAuthentication(l limit) {
	if l.Plugin.Scope.Consumer != "" {
		c.Add(finding.Error, l.Line, "consumer", config.PreauthName+" runs before any consumer is known, so this instance never applies",
			"use "+config.Name+" for a consumer")
	}
	if len(groupsOf(l)) > 0 {
		c.Add(finding.Warning, l.Line, "", config.PreauthName+" runs before any consumer is known, so its groups never match", "")
	}
}

func needsConsumer(by fields.Identifier) bool {
	return by == fields.ByConsumer || by == fields.ByCredential || by == fields.ByConsumerGroup || by == fields.ByTag
}

// authenticates goes by name, so as to cover custom plugins too.
func authenticates(plugin string) bool {
	return plugin != config.PreauthName && slices.ContainsFunc([]string{"auth", "jwt", "openid", "oidc", "saml", "session"}, func(word string) bool {
		return strings.Contains(plugin, word)
	})
}

// warnOfIdleSettings looks for settings that can have no effect.
func (c *checker) warnOfIdleSettings(l limit, values schema.Values) {
	windows, seen := slices.Clone(l.Main().Windows), map[string]bool{}
	for i, g := range l.Main().Groups {
		if windows = append(windows, g.Windows...); seen[g.Group] {
			at := schema.Path{}.Field("group_limits").Entry(i)
			c.Add(finding.Warning, c.file.LineOf(*l.Plugin, at), at.String(), "never applies: an earlier entry has the same group", "")
		}
		seen[g.Group] = true
	}
	if values.Bool("calendar") && !slices.ContainsFunc(windows, func(w limiter.Window) bool { return w.Algorithm == limiter.Calendar }) {
		c.OnField(finding.Warning, *l.Plugin, "calendar", "has no effect", "it needs window_type: fixed and a window_size of 86400, 2592000 or 31536000")
	}
}

// warnOfPooledPlans looks for plans whose customers all spend one quota.
func (c *checker) warnOfPooledPlans(l limit) {
	if len(l.Main().Groups) > 0 && slices.Equal(l.Main().Identity.By, []fields.Identifier{fields.ByConsumerGroup}) {
		c.OnField(finding.Warning, *l.Plugin, "identifier",
			"with consumer-group, everybody in the group "+l.Main().Groups[0].Group+" shares one count, and so does each other group in group_limits",
			"to give each consumer its group's limit, set identifier: consumer; to pool an organisation, use identifier: tag")
	}
}
