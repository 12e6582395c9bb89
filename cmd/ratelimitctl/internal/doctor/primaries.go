package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/limiter/redisstore"
)

// examineServers checks that the servers are what the options take them for, and that they keep their keys.
func examineServers(ctx context.Context, client *redisconn.Client, longest time.Duration) []Result {
	var mu sync.Mutex
	var servers []*redis.InfoCmd
	var kept []Result
	err := redisstore.EachPrimary(ctx, client, func(ctx context.Context, primary *redis.Client) error {
		info := primary.InfoMap(ctx)
		keeps := persistence(ctx, primary, info, longest)
		mu.Lock()
		defer mu.Unlock()
		servers = append(servers, info)
		kept = append(kept, keeps)
		return info.Err()
	})
	if _, refused := errors.AsType[redis.Error](err); refused {
		const fix = "allow the user +info, or pass --proxied if this is a proxy"
		return []Result{warning("redis topology", "not checked: "+err.Error(), fix)}
	}
	if err != nil {
		const fix = "every primary must be reachable at the address that it announces"
		return []Result{failed("redis topology", "a primary cannot be reached: "+err.Error(), fix)}
	}
	shape := topology(ctx, client, servers)
	if shape.Status == Failed {
		return []Result{shape}
	}
	results := []Result{shape, eviction(servers)}
	if longest >= longWindow {
		results = append(results, worst(kept))
	}
	return results
}

// longWindow is the shortest window whose counts are worth keeping through a restart of Redis.
const longWindow = 24 * time.Hour

// persistence says what a restart of one primary would do to the counts of the longest window.
func persistence(ctx context.Context, primary *redis.Client, info *redis.InfoCmd, longest time.Duration) Result {
	const check = "redis restart"
	if info.Item("Persistence", "aof_enabled") == "1" {
		return ok(check, "the append-only file keeps the counts")
	}
	const fix = "set appendonly yes"
	stake := fmt.Sprintf("a limit counts over %.0f days, and ", longest.Hours()/24)
	if longest < 2*longWindow {
		stake = "a limit counts over a day, and "
	}
	schedule, isKnown := primary.ConfigGet(ctx, "save").Val()["save"] // managed services refuse the command
	switch {
	case info.Item("Replication", "connected_slaves") != "0":
		return warning(check, stake+"there is no append-only file, so the counts depend on a replica taking over", fix)
	case isKnown && schedule == "":
		return failed(check, stake+"Redis saves nothing, so its restart would empty every counter", fix)
	default:
		return warning(check, stake+"a crash would take Redis back to its last snapshot", fix)
	}
}

func topology(ctx context.Context, client *redisconn.Client, servers []*redis.InfoCmd) Result {
	const check = "redis topology"
	opts := client.Options()
	if len(opts.ClusterAddrs) > 0 {
		if strings.Contains(client.Redis().ClusterInfo(ctx).Val(), "cluster_state:fail") {
			return failed(check, "the Cluster is down",
				"bring back or replace the primaries that 'redis-cli --cluster check' names")
		}
		return ok(check, "a Cluster of %d primaries", len(servers))
	}
	switch info := servers[0]; {
	case info.Item("Sentinel", "sentinel_masters") != "":
		return failed(check, opts.Addr+" is a Sentinel, which holds no data",
			"list it under redis.sentinel_nodes with redis.sentinel_master, or pass --sentinel-master")
	case info.Item("Cluster", "cluster_enabled") == "1":
		return failed(check, opts.String()+" is one node of a Cluster, and refuses the keys of the others",
			"list it under redis.cluster_nodes instead of redis.host, or pass --cluster")
	case info.Item("Replication", "role") == "slave":
		return failed(
			check,
			fmt.Sprintf(
				"%s is a replica of %s:%s",
				opts,
				info.Item("Replication", "master_host"),
				info.Item("Replication", "master_port"),
			),
			remedies[redisconn.CauseReadOnly],
		)
	case len(opts.SentinelAddrs) > 0:
		return ok(check, "a primary found through Sentinel; replicas: %s", info.Item("Replication", "connected_slaves"))
	default:
		return ok(check, "a single primary; replicas: %s", info.Item("Replication", "connected_slaves"))
	}
}

// eviction warns of every policy but noeviction. Counters have TTLs, so volatile ones take them too.
func eviction(servers []*redis.InfoCmd) Result {
	const check = "redis eviction"
	for _, info := range servers {
		policy, limit := info.Item("Memory", "maxmemory_policy"), info.Item("Memory", "maxmemory")
		if policy != "" && policy != "noeviction" && limit != "0" {
			return warning(check,
				"with maxmemory-policy "+policy+", a full Redis drops counters and their clients start afresh",
				"set maxmemory-policy noeviction, or give the limiter a Redis of its own")
		}
	}
	return ok(check, "counters are not evicted")
}
