package fields

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/plugin/schema"
)

// RedisURLEnv is the server's environment variable that names the Redis of every config that has
// no address of its own, as redis://user:password@host:port/database or the same with rediss.
const RedisURLEnv = "RATE_LIMITING_REDIS_URL"

// RedisCredentialsEnv is the server's environment variable that names a directory with one
// subdirectory for each set of [redisconn.Credentials].
const RedisCredentialsEnv = "RATE_LIMITING_REDIS_CREDENTIALS_DIR"

// longestTimeout keeps a request that waits for two calls in a row under the 60 s after which Kong
// gives up on a plugin server and answers 500.
const longestTimeout = 20 * time.Second

// DefaultRedisCredentials returns the credentials that go with [RedisURLEnv]: the subdirectory
// default of [RedisCredentialsEnv], or none if that is unset.
func DefaultRedisCredentials() redisconn.Credentials {
	root := os.Getenv(RedisCredentialsEnv)
	if root == "" {
		return redisconn.Credentials{}
	}
	return redisconn.Credentials{Dir: filepath.Join(root, "default")}
}

// DefaultRedisURL returns the value of [RedisURLEnv], which may be empty but not malformed.
func DefaultRedisURL() (raw string, err error) {
	raw = os.Getenv(RedisURLEnv)
	if raw != "" {
		_, err = ParseRedisURL(raw)
	}
	return raw, err
}

// ResolveRedis reads [StrategyField] and [RedisField] from v, and returns nil for local counting.
// With no strategy, Redis is used if v names an address, defaultURL is set or implied is true.
//
// A vault reference without a usable value makes the options [redisconn.Options.Unusable], which is
// an outage. Going on without the value could count in another Redis, or as another user.
func ResolveRedis(v schema.Values, defaultURL string, implied bool) (*redisconn.Options, error) {
	r := v.Record("redis")
	cluster := nodeAddrs(r, "cluster_nodes", "ip", "cluster_addresses")
	sentinels := nodeAddrs(r, "sentinel_nodes", "host", "sentinel_addresses")
	named := len(cluster) > 0 || len(sentinels) > 0 || r.Has("host")
	strategy := v.String("strategy")
	if strategy == "local" || strategy == "" && !named && !implied && defaultURL == "" {
		return nil, nil
	}

	var o redisconn.Options
	vaultFields := []string{"username", "password"} // those in use that may be vault references
	switch {
	case len(cluster) > 0:
		o.ClusterAddrs = cluster
		o.MaxRedirects = cmp.Or(int(r.Int("cluster_max_redirections")), -1)
	case len(sentinels) > 0:
		o.SentinelAddrs = sentinels
		o.SentinelMaster = r.String("sentinel_master")
		o.SentinelUsername = r.String("sentinel_username")
		o.SentinelPassword = r.String("sentinel_password")
		vaultFields = append(vaultFields, "sentinel_username", "sentinel_password")
	case r.Unresolved("host"):
		o.Addr = joinHostPort("(unresolved)", r.Int("port"))
		vaultFields = append(vaultFields, "host")
	case named || defaultURL == "":
		o.Addr = joinHostPort(cmp.Or(r.String("host"), "127.0.0.1"), r.Int("port"))
	default:
		var err error
		o, err = ParseRedisURL(defaultURL)
		if err != nil {
			return nil, err
		}
		o.Credentials = DefaultRedisCredentials()
	}

	// What the config says goes before what the URL says. A login is replaced as a whole.
	if user, password := r.String("username"), r.String("password"); user != "" || password != "" {
		o.Username = user
		o.Password = password
	}
	o.Database = cmp.Or(int(r.Int("database")), o.Database)
	o.TLS = o.TLS || r.Bool("ssl")
	if o.TLS {
		o.SkipVerify = !r.Bool("ssl_verify")
		o.ServerName = r.String("server_name")
		vaultFields = append(vaultFields, "server_name")
	}
	if name, root := r.String("credentials"), os.Getenv(RedisCredentialsEnv); name != "" && root == "" {
		o.Unusable = "redis.credentials is set, but " + RedisCredentialsEnv + " is not"
	} else if name != "" {
		// Whoever writes Kong's config chooses the address, and must not get the files sent there.
		o.Credentials = redisconn.Credentials{Dir: filepath.Join(root, name), ListedHostsOnly: true}
	}
	for _, name := range vaultFields {
		if r.Unresolved(name) {
			o.Unusable = fmt.Sprintf(
				"redis.%s is a vault reference whose value is missing, empty or malformed; see also Kong's error log",
				name,
			)
		}
	}
	o.Proxied = o.Addr != "" && (r.Bool("connection_is_proxied") || r.Has("redis_proxy_type"))
	o.PoolSize = int(r.Int("keepalive_pool_size"))

	wait := func(name string) time.Duration {
		return min(
			cmp.Or(time.Duration(cmp.Or(r.Int(name), r.Int("timeout")))*time.Millisecond, redisconn.DefaultTimeout),
			longestTimeout,
		)
	}
	o.ConnectTimeout = wait("connect_timeout")
	o.SendTimeout = wait("send_timeout")
	o.ReadTimeout = wait("read_timeout")
	return &o, nil
}

// nodeAddrs reads a list of servers in its current spelling or else its older one.
func nodeAddrs(r schema.Values, nodes, hostField, addresses string) []string {
	var addrs []string
	for _, node := range r.Records(nodes) {
		addrs = append(addrs, joinHostPort(node.String(hostField), node.Int("port")))
	}
	if addrs == nil {
		return r.Strings(addresses)
	}
	return addrs
}

func joinHostPort(host string, port int64) string {
	return net.JoinHostPort(strings.Trim(host, "[]"), strconv.FormatInt(port, 10))
}

// ParseRedisURL reads a value of [RedisURLEnv]. Its errors do not quote the URL, which may hold a password.
func ParseRedisURL(raw string) (redisconn.Options, error) {
	malformed := errors.New(
		RedisURLEnv + " must be redis://[user:password@]host[:port][/database] or the same with rediss, " +
			"with no query and with special characters in the password percent-encoded",
	)

	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || u.Scheme != "redis" && u.Scheme != "rediss" || u.Hostname() == "" || u.RawQuery != "" ||
		u.Fragment != "" {
		return redisconn.Options{}, malformed
	}
	port, portErr := strconv.ParseUint(cmp.Or(u.Port(), "6379"), 10, 16)
	database, databaseErr := strconv.ParseUint(cmp.Or(strings.TrimPrefix(u.Path, "/"), "0"), 10, 31)
	if portErr != nil || port == 0 || databaseErr != nil {
		return redisconn.Options{}, malformed
	}
	password, _ := u.User.Password()
	return redisconn.Options{
		Addr:     joinHostPort(u.Hostname(), int64(port)),
		Username: u.User.Username(),
		Password: password,
		Database: int(database),
		TLS:      u.Scheme == "rediss",
	}, nil
}
