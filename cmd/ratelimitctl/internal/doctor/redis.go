package doctor

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"rate-limiting-go/cmd/ratelimitctl/internal/quota"
	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/limiter/redisstore"
	"rate-limiting-go/plugin/fields"
)

// Redis checks the login, the topology, the eviction policy, and that the limiter's scripts run. It also checks
// that Redis would keep, through a restart, the counts of the longest window that is counted in it.
func Redis(ctx context.Context, opts redisconn.Options, keyPrefix string, longest time.Duration) []Result {
	client := redisconn.New(opts, nil)
	defer client.Close()
	mend := func(check string, err error) Result {
		cause, classified := errors.AsType[*redisconn.Error](err)
		if !classified {
			cause = client.Classify(err)
		}
		return failed(check, fmt.Sprintf("%s: %v", opts, cause.Err), remedy(cause, opts, keyPrefix))
	}

	if opts.Unusable != "" {
		return []Result{
			failed("redis login", fmt.Sprintf("%s: %s", opts, opts.Unusable), remedies[redisconn.CauseConfig]),
		}
	}
	// A user who may not PING has logged in all the same.
	if err := client.Redis().Ping(ctx).Err(); err != nil && !redis.IsPermissionError(err) {
		return []Result{mend("redis login", err)}
	}
	results := []Result{ok("redis login", "%s accepts user %s", opts, cmp.Or(opts.Username, "default"))}
	if opts.Proxied {
		results = append(results, ok("redis topology", "a proxy; the servers behind it are not checked"))
	} else {
		results = append(results, examineServers(ctx, client, longest)...)
	}
	if results[1].Status == Failed {
		return results
	}

	if err := probe(ctx, redisstore.New(client, redisstore.Options{Prefix: keyPrefix})); err != nil {
		return append(results, mend("redis write", err))
	}
	return append(results, ok("redis write", "the limiter's scripts run under the prefix %q", keyPrefix))
}

// probe counts a request and sends a heartbeat, as a node does.
func probe(ctx context.Context, backend *redisstore.Backend) error {
	name := rand.Text()
	call := &fleet.Call{
		Key:  limiter.Key{Namespace: quota.ProbeNamespace, Kind: "probe", Value: name},
		Node: name,
		Seq:  1,
		Cost: 1,
	}
	for _, algorithm := range []limiter.Algorithm{limiter.Sliding, limiter.SlidingLog} {
		call.Counters = append(call.Counters,
			fleet.Counter{Window: limiter.Window{Algorithm: algorithm, Size: time.Second, Limit: 1}, Checked: true})
	}
	if _, err := backend.Take(ctx, []*fleet.Call{call}); err != nil {
		return err
	}
	_, err := backend.Heartbeat(ctx, quota.ProbeNamespace, name, time.Second)
	return err
}

func remedy(err *redisconn.Error, opts redisconn.Options, keyPrefix string) string {
	says := func(text string) bool { return strings.Contains(err.Error(), text) }
	switch {
	case redis.IsPermissionError(err.Err), says("ACL"), says("can't run this command"), says("can't access"):
		const grant = "grant the user its keys and commands: ACL SETUSER %s ~%s:* " +
			"+@connection +@scripting +@hash +@list +@stream +pexpire +time, and +scan +dbsize +del +info for this tool"
		return fmt.Sprintf(grant, cmp.Or(opts.Username, "default"), keyPrefix)
	case err.Cause == redisconn.CauseAuth, says("AUTH"):
		return "correct redis.username and redis.password, the login in the Redis URL, or the files in " +
			fields.RedisCredentialsEnv
	case says("CROSSSLOT") && len(opts.ClusterAddrs) == 0:
		return "this address has several shards behind it: set redis.connection_is_proxied, or pass --proxied"
	case says("cluster support disabled"):
		return "this server is no Cluster: name it as redis.host, without --cluster"
	case says("DB index"):
		return "choose a redis.database that the server has"
	case len(opts.SentinelAddrs) > 0 && (err.Cause == redisconn.CauseConnection || errors.Is(err, redis.Nil)):
		return "check the Sentinels' addresses and login, that they know the primary as " + opts.SentinelMaster +
			", and that it can be reached from here"
	}
	return cmp.Or(remedies[err.Cause], "see Redis's log")
}

var remedies = map[redisconn.Cause]string{
	redisconn.CauseConnection: "check the address and that Redis runs; " +
		"if it speaks only TLS, set redis.ssl or use rediss://",
	redisconn.CauseTimeout: "check the address, any firewall and Redis's load, " +
		"and that redis.ssl is set only if Redis speaks TLS",
	redisconn.CauseSlow:   "check Redis's load, its SLOWLOG and the network",
	redisconn.CauseConfig: "correct that setting or file; until then the plugin treats this Redis as unreachable",
	redisconn.CauseTLS: "trust the certificate's issuer through ca.crt or SSL_CERT_FILE, and set " +
		"redis.server_name to a name in the certificate. If Redis wants a client certificate, put tls.crt and " +
		"tls.key in the credentials directory. If it speaks no TLS, turn redis.ssl off",
	redisconn.CauseOOM:      "raise maxmemory, or free memory",
	redisconn.CauseLoading:  "wait until Redis has loaded its data",
	redisconn.CauseReadOnly: "name the primary, or let Sentinel find it",
	redisconn.CauseCluster: "list a Cluster's nodes under redis.cluster_nodes or pass --cluster, " +
		"and see that CLUSTER INFO says cluster_state:ok",
}
