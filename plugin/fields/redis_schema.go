package fields

import (
	"math"
	"slices"

	"rate-limiting-go/plugin/schema"
)

// StrategyField declares strategy. It has no default in the schema; ifUnset says how one is chosen.
func StrategyField(ifUnset string) schema.Field {
	return schema.Field{
		Name: "strategy", Type: schema.String, IfUnset: ifUnset, Must: must{schema.OneOf("local", "redis")},
		Refusal: "must be local or redis; cluster means counting in Kong's Postgres, which this plugin cannot do, " +
			"so use redis",
		Doc: "`redis` shares the counts between all nodes. `local` counts on each node by itself.",
	}
}

// RedisField declares the redis record, which [ResolveRedis] reads.
var RedisField = schema.Field{
	Name: "redis",
	Type: schema.Record,
	Doc: "How to reach Redis. If several kinds of address are set, Cluster is used first, then Sentinel, " +
		"then `host`.",
	Fields: slices.Concat(
		serverFields,
		connectionFields,
		sentinelFields,
		clusterFields,
		[]schema.Field{cloudAuthentication},
	),
	Checks: []schema.Check{
		needsMaster("sentinel_nodes"),
		needsMaster("sentinel_addresses"),
		{
			If: "sentinel_master", Then: "sentinel_nodes", Or: "sentinel_addresses",
			Refusal: "sentinel_master needs sentinel_nodes or sentinel_addresses",
		},
	},
}

const (
	maxNodes = 256

	// maxKongInt is the largest timeout or pool size that Kong's own Redis schemas accept.
	maxKongInt = math.MaxInt32 - 1
)

var port = must{schema.Between(1, math.MaxUint16)}

var serverFields = []schema.Field{
	{
		Name:          "host",
		Type:          schema.String,
		Referenceable: true,
		Must:          host,
		IfUnset:       "`" + RedisURLEnv + "`, else 127.0.0.1",
		Doc:           "The address of a single server or a proxy.",
	},
	{
		Name:    "port",
		Type:    schema.Integer,
		Default: 6379,
		Must:    port,
		Doc: "The port that goes with `host`. It cannot be a vault reference, because Kong resolves those only " +
			"in strings.",
	},
	{
		Name: "database", Type: schema.Integer, Default: 0, Must: must{schema.Between(0, maxKongInt)},
		Doc: "The database to select. Cluster and proxies have only one, so there the number becomes part of each key.",
	},
	credential("username", "The ACL user to log in as."),
	credential("password", "That user's password, or the server's `requirepass`."),
	{
		Name: "credentials",
		Type: schema.String,
		Must: must{
			schema.Length(1, 64),
			schema.Matches("a directory's name, such as payments, and not a path", "^[A-Za-z0-9][A-Za-z0-9._-]*$"),
		},
		Doc: "A subdirectory of the plugin server's `" + RedisCredentialsEnv + "` that holds a password " +
			"or a client certificate. " +
			"Its files can change without a restart. Its file `hosts` must list each address in this record.",
	},
	{Name: "ssl", Type: schema.Boolean, Default: false, Doc: "Connect with TLS."},
	{
		Name: "ssl_verify", Type: schema.Boolean, Default: true,
		Doc: "Verify the server's certificate against the plugin server's trusted roots, which `SSL_CERT_FILE` " +
			"can replace.",
	},
	{
		Name: "server_name", Type: schema.String, Referenceable: true, Must: host, IfUnset: "the host dialled",
		Doc: "The name to send as SNI and to verify.",
	},
}

var connectionFields = []schema.Field{
	timeout(
		"timeout",
		"2000",
		"The default for the next three timeouts, in milliseconds. A request waits for Redis no longer than the "+
			"longest of the three. More than 20000 is read as 20000.",
	),
	timeout("connect_timeout", "`timeout`", "Milliseconds to open a connection."),
	timeout("send_timeout", "`timeout`", "Milliseconds to send a call."),
	timeout(
		"read_timeout",
		"`timeout`",
		"Milliseconds to wait for a reply. Replies that keep taking over a quarter of this, and over 500 ms, count "+
			"as an outage.",
	),
	{
		Name: "keepalive_pool_size", Type: schema.Integer, Default: 256, Must: must{schema.Between(1, maxKongInt)},
		Doc: "The most connections to each server. Calls are pipelined, so few are ever opened.",
	},
	{
		Name: "keepalive_backlog", Type: schema.Integer, Must: must{schema.Between(0, maxKongInt)},
		Doc: "Accepted and unused.", Unused: true,
	},
	{
		Name: "connection_is_proxied", Type: schema.Boolean, Default: false,
		Doc: "Set this if `host` is a proxy, or a managed service that spreads keys over several shards behind " +
			"one address.",
	},
	{
		Name: "redis_proxy_type", Type: schema.String, Must: must{schema.OneOf("envoy_v1.31")},
		Doc: "Setting it is the same as `connection_is_proxied: true`.",
	},
}

var sentinelFields = []schema.Field{
	{
		Name: "sentinel_master",
		Type: schema.String,
		Must: must{schema.Length(1, 256)},
		Doc:  "The name by which the Sentinels know the primary.",
	},
	nodes("sentinel_nodes", "host", "The Sentinels, each as `{host, port}`. The port is 6379 unless given."),
	addresses("sentinel_addresses", "The older spelling of `sentinel_nodes`, used if that is unset."),
	credential("sentinel_username", "The ACL user on the Sentinels."),
	credential("sentinel_password", "The password on the Sentinels."),
	{
		Name: "sentinel_role", Type: schema.String, Must: must{schema.OneOf("master", "slave", "any")},
		Doc: "Accepted and unused: counting writes, so it always goes to the primary.", Unused: true,
	},
}

var clusterFields = []schema.Field{
	nodes(
		"cluster_nodes",
		"ip",
		"Some nodes of a Redis Cluster, each as `{ip, port}`. `ip` may be a host name, and the port is 6379 "+
			"unless given.",
	),
	addresses("cluster_addresses", "The older spelling of `cluster_nodes`, used if that is unset."),
	{
		Name: "cluster_max_redirections", Type: schema.Integer, Default: 5, Must: must{schema.Between(0, 1000)},
		Doc: "How many `MOVED` or `ASK` redirections one call follows. With 0 it follows none.",
	},
}

// cloudAuthentication declares every field that a dump from Kong Enterprise may hold, so that the
// provider is the one thing refused.
var cloudAuthentication = func() schema.Field {
	fields := []schema.Field{
		{
			Name: "auth_provider", Type: schema.String, Must: must{schema.Unset},
			Refusal: "logging in through a cloud provider's IAM is not supported: remove cloud_authentication and " +
				"set redis.username and redis.password, or redis.credentials for a token in a file",
		},
		{Name: "aws_is_serverless", Type: schema.Boolean},
	}
	for _, name := range []string{
		"aws_access_key_id", "aws_assume_role_arn", "aws_cache_name", "aws_region", "aws_role_session_name",
		"aws_secret_access_key",
		"azure_client_id", "azure_client_secret", "azure_tenant_id", "gcp_service_account_json",
	} {
		fields = append(fields, schema.Field{Name: name, Type: schema.String, Must: must{schema.Length(0, MaxSecret)}})
	}
	return schema.Field{
		Name: "cloud_authentication", Type: schema.Record, Fields: fields, Unused: true,
		Doc: "Accepted only without an `auth_provider`. To log in with a cloud provider's token, keep it in a file " +
			"that `credentials` names.",
	}
}()

func credential(name, doc string) schema.Field {
	return schema.Field{
		Name:          name,
		Type:          schema.String,
		Referenceable: true,
		Must:          must{schema.Length(0, MaxSecret)},
		Doc:           doc,
	}
}

func timeout(name, ifUnset, doc string) schema.Field {
	return schema.Field{
		Name:    name,
		Type:    schema.Integer,
		IfUnset: ifUnset,
		Must:    must{schema.Between(0, maxKongInt)},
		Doc:     doc,
	}
}

func nodes(name, hostField, doc string) schema.Field {
	return schema.Field{
		Name: name, Type: schema.Array, Must: must{schema.Length(0, maxNodes)}, Doc: doc,
		Elements: &schema.Field{Type: schema.Record, Fields: []schema.Field{
			{Name: hostField, Type: schema.String, Required: true, Must: host},
			{Name: "port", Type: schema.Integer, Default: 6379, Must: port},
		}},
	}
}

func addresses(name, doc string) schema.Field {
	return schema.Field{
		Name: name, Type: schema.Array, Must: must{schema.Length(0, maxNodes)}, Doc: doc,
		Elements: &schema.Field{Type: schema.String, Must: hostAndPort},
	}
}

func needsMaster(sentinels string) schema.Check {
	return schema.Check{
		If: sentinels, Is: must{schema.Length(1, maxNodes)}, Then: "sentinel_master", Must: must{schema.Set},
		Refusal: sentinels + " needs sentinel_master, the name by which the Sentinels know the primary",
	}
}
