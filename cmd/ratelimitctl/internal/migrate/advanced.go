package migrate

import (
	"strings"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/plugin/fields"
)

var (
	penaltyKept = &wording{
		severity:   finding.Note,
		field:      "disable_penalty",
		message:    "is now false, so refused requests still count",
		suggestion: "remove it to stop locking out a client that stays slightly over its limit",
	}
	certificateVerified = &wording{
		severity: finding.Warning,
		field:    "redis",
		message: "ssl_verify is unset, so the certificate is now verified; " +
			"older versions of Kong Enterprise did not verify it",
		suggestion: "make the plugin server trust its issuer, or set ssl_verify: false",
	}
	strategyUnset = &wording{
		severity: finding.Warning,
		field:    "strategy",
		message: "was unset, and is now local, so each node counts by itself. " +
			"Up to Kong Enterprise 3.2, unset meant cluster",
		suggestion: "if the nodes shared one count, set strategy: redis",
	}
	neverSynced = &wording{
		severity:   finding.Warning,
		field:      "sync_rate",
		message:    "-1 meant never to sync, so each node counted by itself; strategy is now local, to match",
		suggestion: "set strategy: redis to share one count: here -1 is synchronous",
	}
	syncUnknown = &wording{
		severity: finding.Warning,
		field:    "sync_rate",
		message: "a template decides how this counts; with strategy redis, " +
			"-1 meant never to sync and now means synchronous",
	}
	defaultRedis = &wording{
		severity: finding.Note,
		field:    "redis",
		message:  "names no address, so it is the plugin server's " + fields.RedisURLEnv + ", or else 127.0.0.1",
	}
)

// convertAdvanced spells out what rate-limiting-advanced does by default and we do not. The fields
// themselves are the same.
func (c *conversion) convertAdvanced() {
	c.keepEnterpriseStore()
	c.keepPenalty()
	if c.value("enforce_consumer_groups") == true {
		c.addOverrides()
	}
	c.mentionIdentity("identifier")
	c.mentionLongWindows(c.config)
}

// convertServiceProtection converts a limit on all of a service's requests.
func (c *conversion) convertServiceProtection() {
	c.refuseForeign("identifier", "limit_by", "compound_identifier")
	setDefault(c.config, "identifier", string(fields.ByService))
	c.keepEnterpriseStore()
	c.keepPenalty()
	c.mentionLongWindows(c.config)
}

func (c *conversion) keepPenalty() {
	wasUnset := setDefault(c.config, "disable_penalty", false)
	if wasUnset && c.value("window_type") != "fixed" {
		c.mention(penaltyKept)
	}
}

// keepEnterpriseStore keeps counting on each node wherever a plugin of Kong Enterprise did.
func (c *conversion) keepEnterpriseStore() {
	rate, _ := c.value("sync_rate").(float64)
	switch strategy := c.value("strategy"); {
	case strategy == nil:
		if c.plugin.Name == Advanced && rate != -1 {
			c.sayOfUnsetStore(strategyUnset)
		}
		setDefault(c.config, "strategy", "local")
	case rate == -1 && (strategy == "redis" || strategy == "cluster"):
		c.mention(neverSynced)
		kongfile.SetText(c.config, "strategy", "local")
	case strategy != "local" && c.file.IsTemplate(kongfile.Get(c.config, "sync_rate")),
		rate == -1 && c.file.IsTemplate(kongfile.Get(c.config, "strategy")):
		c.mention(syncUnknown)
	}
	if c.value("strategy") == "local" {
		return
	}
	c.mentionRedis()
	if c.value("redis", "ssl") == true && c.value("redis", "ssl_verify") == nil {
		c.mention(certificateVerified)
	}
}

// sayOfUnsetStore mentions what an unset policy or strategy meant. In a file for Kong 2 nobody can tell, so
// there it is an error.
func (c *conversion) sayOfUnsetStore(w *wording) {
	version := kongfile.Text(c.plugin.Root, "_format_version")
	if !strings.HasPrefix(version, "1") && !strings.HasPrefix(version, "2") {
		c.mention(w)
		return
	}
	c.say(finding.Error, w.field,
		"is unset, and this file is for Kong 2, where that meant cluster with a database and local without one",
		"set it to redis to keep one count for all nodes, or to local, and migrate again")
}

var loginNeedsCommands = &wording{
	severity: finding.Warning,
	field:    "redis",
	message: "the Redis user needs other commands and keys than before, among them TIME and rl:*; " +
		"without them each node counts by itself",
	suggestion: "grant what docs/redis.md lists under ACL, and test it with 'ratelimitctl doctor --only redis'",
}

func (c *conversion) mentionRedis() {
	if strings.HasPrefix(kongfile.Text(c.config, "redis", "port"), "{vault://") {
		c.say(finding.Error, "redis", "port is a vault reference, which open-source Kong resolves only in text fields",
			"write the number or a decK template, or leave the address to "+fields.RedisURLEnv)
	}
	if c.value("redis", "username") != nil {
		c.mention(loginNeedsCommands)
	}
	addresses := []string{"host", "sentinel_nodes", "sentinel_addresses", "cluster_nodes", "cluster_addresses"}
	for _, field := range addresses {
		if c.value("redis", field) != nil {
			return
		}
	}
	if kongfile.Get(c.plugin.Entity, "configPatches") == nil {
		c.mention(defaultRedis)
	}
}
