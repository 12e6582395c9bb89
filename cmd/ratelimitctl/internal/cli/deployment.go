package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongadmin"
	"rate-limiting-go/cmd/ratelimitctl/internal/quota"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/limiter/redisstore"
	"rate-limiting-go/plugin/fields"
)

// These supply a password that the URL or the file does not.
const (
	redisPasswordEnv    = "RATE_LIMITING_REDIS_PASSWORD"
	sentinelPasswordEnv = "RATE_LIMITING_SENTINEL_PASSWORD"
)

const deploymentHelp = `The command uses the Redis that --redis names. Without that flag, it uses each Redis in --file,
or else each one in Kong's config, or else ` + fields.RedisURLEnv + `, or else 127.0.0.1:6379.
It reads ` + fields.RedisCredentialsEnv + ` as the plugin server does. To keep secrets off the
command line, set ` + redisPasswordEnv + `, ` + sentinelPasswordEnv + ` and
` + kongadmin.HeaderEnv + ` ('Name: value'). Variables that you have not set are taken from
` + serverEnvironment + `, if you may read it.`

// go-redis would print each failed dial, which the commands report themselves.
func init() { logging.Disable() }

// errNoRedis is the error for a file whose instances all count in memory.
var errNoRedis = errors.New(
	"no instance in the file uses Redis; if the plugin server has " + fields.RedisURLEnv + ", set it here too",
)

// A deployment is the flags that say where Kong and Redis are.
type deployment struct {
	fileName, adminURL, redisURL, sentinelMaster, keyPrefix string
	cluster, proxied                                        bool

	file     *gateway.Gateway // set by load, if there is a file
	modified time.Time        // of the file when it was read; zero for a pipe
}

func (d *deployment) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&d.fileName, "file", "f", "", "the decK or DB-less `file` that Kong runs")
	flags.StringVar(&d.adminURL, "admin", "", "the `URL` of Kong's Admin API (default $"+kongadmin.URLEnv+")")
	flags.StringVar(&d.redisURL, "redis", "", "Redis, as a `URL`: redis[s]://[user@]host[:port][/database]")
	flags.BoolVar(&d.cluster, "cluster", false, "the Redis URL names a node of a Cluster")
	flags.StringVar(&d.sentinelMaster, "sentinel-master", "",
		"the Redis URL names a Sentinel, and this is the `name` of its primary")
	flags.BoolVar(&d.proxied, "proxied", false, "the Redis URL names a proxy")
	flags.StringVar(&d.keyPrefix, "key-prefix", redisstore.DefaultPrefix,
		"the `prefix` of the keys in Redis, as in the plugin server's -key-prefix")
	cmd.MarkFlagsMutuallyExclusive("cluster", "sentinel-master", "proxied")
	_ = cmd.RegisterFlagCompletionFunc("file", completeKongFiles) // the flag exists
}

// load checks the flags, and reads the plugin server's environment and the file, if there is one.
func (d *deployment) load(cmd *cobra.Command) error {
	if d.keyPrefix == "" || strings.ContainsAny(d.keyPrefix, "{}") {
		return errors.New("--key-prefix must not be empty or contain braces")
	}
	if err := adoptEnvironment(serverEnvironment); err != nil {
		return err
	}
	if d.fileName != "" {
		return d.readFile(cmd.InOrStdin())
	}
	return nil
}

// readFile reads the file, unless it is as it was at the last reading.
func (d *deployment) readFile(stdin io.Reader) error {
	name, in := "stdin", stdin
	var modified time.Time
	if d.fileName != "-" {
		file, err := os.Open(d.fileName)
		if err != nil {
			return err
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() { // a pipe can be read only once
			modified = info.ModTime()
		}
		name = d.fileName
		in = file
	}
	if d.file != nil && modified.Equal(d.modified) {
		return nil
	}
	kong, err := gateway.Parse(name, in, os.LookupEnv, os.Getenv(fields.RedisURLEnv))
	if err != nil {
		return err
	}
	err = requireInstances(kong)
	if err != nil {
		return err
	}
	d.file = kong
	d.modified = modified
	return nil
}

// instances returns those of the file, if there is one.
func (d *deployment) instances() []*gateway.Instance {
	if d.file == nil {
		return nil
	}
	return d.file.Instances
}

// namedRedis returns the URL that the flag or else the environment gives, if any.
func (d *deployment) namedRedis() string { return cmp.Or(d.redisURL, os.Getenv(fields.RedisURLEnv)) }

func (d *deployment) hasAdmin() bool { return cmp.Or(d.adminURL, os.Getenv(kongadmin.URLEnv)) != "" }

// admin returns the Admin API, which is nil if nothing names one.
func (d *deployment) admin(byDefault string) (*kongadmin.Client, error) {
	address := cmp.Or(d.adminURL, os.Getenv(kongadmin.URLEnv), byDefault)
	if address == "" {
		return nil, nil
	}
	return kongadmin.New(address, os.Getenv(kongadmin.HeaderEnv))
}

// open loads the flags, and returns the Kong and the Redis that they name. Kong's config comes from the
// Admin API, or else from the file. The caller closes the result.
func (d *deployment) open(cmd *cobra.Command) (*quota.Deployment, error) {
	err := d.load(cmd)
	if err != nil {
		return nil, err
	}
	admin, err := d.admin("")
	if err != nil {
		return nil, err
	}
	readGateway := func(ctx context.Context) (*gateway.Gateway, error) {
		if !d.modified.IsZero() {
			err := d.readFile(nil)
			if err != nil {
				return nil, err
			}
		}
		if admin == nil {
			return d.file, nil
		}
		return fetchGateway(ctx, admin)
	}
	return quota.New(quota.Options{
		Gateway:      readGateway,
		Servers:      d.servers,
		RedisIsNamed: d.file != nil || d.namedRedis() != "",
		KeyPrefix:    d.keyPrefix,
	}), nil
}

// fetchGateway returns the config that Kong runs now.
func fetchGateway(ctx context.Context, admin *kongadmin.Client) (*gateway.Gateway, error) {
	running, err := gateway.Fetch(ctx, admin, os.Getenv(fields.RedisURLEnv))
	if err != nil {
		return nil, fmt.Errorf("the Admin API at %s: %w", admin, err)
	}
	return running, nil
}

// servers returns each Redis that holds counters, with the gateway's instances that count in it. The
// gateway may be nil.
func (d *deployment) servers(kong *gateway.Gateway) ([]quota.Server, error) {
	inFile := d.instances()
	var shared []*gateway.Instance
	if kong != nil {
		shared = slices.DeleteFunc(slices.Clone(kong.Instances), func(in *gateway.Instance) bool { return in.Local })
	}
	describesURL := d.cluster || d.proxied || d.sentinelMaster != ""
	if d.file != nil && describesURL && d.namedRedis() == "" {
		return nil, errors.New(
			"--cluster, --sentinel-master and --proxied do not change the file's Redis: name the server with --redis",
		)
	}
	if d.redisURL != "" || describesURL || d.file == nil && !slices.ContainsFunc(shared, usesRedis) {
		opts, err := d.redisFromURL()
		return []quota.Server{{Options: opts, Instances: shared}}, err
	}
	if d.file == nil {
		return serversOf(shared)
	}

	// The file says how to reach Redis from here, even if the Admin API says what runs.
	servers, err := serversOf(inFile)
	if err != nil || kong == nil {
		return servers, err
	}
	for i := range servers {
		servers[i].Instances = slices.DeleteFunc(slices.Clone(shared), func(in *gateway.Instance) bool {
			if !usesRedis(in) { // the plugin server may have an environment that this process lacks
				return slices.Contains(inFile, in) || len(servers) > 1
			}
			return len(servers) > 1 &&
				(in.Config.Redis.String() != servers[i].String() || in.Config.Redis.Database != servers[i].Database)
		})
	}
	return servers, nil
}

func usesRedis(in *gateway.Instance) bool { return in.Config.Redis != nil }

// serversOf groups instances by the Redis that each names, as the plugin server reads it.
func serversOf(instances []*gateway.Instance) (servers []quota.Server, err error) {
	for _, in := range instances {
		if !usesRedis(in) {
			continue
		}
		opts, err := redisOf(*in)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", in.Where, err)
		}
		i := slices.IndexFunc(servers, func(other quota.Server) bool {
			return reflect.DeepEqual(keyspace(opts), keyspace(other.Options))
		})
		if i < 0 {
			i = len(servers)
			servers = append(servers, quota.Server{Options: opts})
		}
		servers[i].Instances = append(servers[i].Instances, in)
	}
	if len(servers) == 0 {
		return nil, errNoRedis
	}
	return servers, nil
}

// keyspace keeps only the options that decide which keys are reached. Two logins to one keyspace must not
// have its usage listed twice.
func keyspace(o redisconn.Options) redisconn.Options {
	return redisconn.Options{
		Addr:           o.Addr,
		SentinelMaster: o.SentinelMaster,
		SentinelAddrs:  sorted(o.SentinelAddrs),
		ClusterAddrs:   sorted(o.ClusterAddrs),
		Database:       o.Database,
	}
}

func sorted(texts []string) []string { return slices.Sorted(slices.Values(texts)) }

func (d *deployment) redisFromURL() (redisconn.Options, error) {
	opts, err := fields.ParseRedisURL(cmp.Or(d.namedRedis(), "redis://127.0.0.1"))
	if err != nil && d.redisURL != "" {
		err = errors.New(strings.Replace(err.Error(), fields.RedisURLEnv, "--redis", 1))
	}
	// The plugin server's credential files go to no Redis but its own.
	if own := os.Getenv(fields.RedisURLEnv); own != "" && cmp.Or(d.redisURL, own) == own {
		opts.Credentials = fields.DefaultRedisCredentials()
	}
	opts.Password = cmp.Or(opts.Password, os.Getenv(redisPasswordEnv))
	opts.Proxied = d.proxied
	switch {
	case d.cluster:
		opts.ClusterAddrs = []string{opts.Addr}
	case d.sentinelMaster != "":
		opts.SentinelAddrs = []string{opts.Addr}
		opts.SentinelMaster = d.sentinelMaster
		opts.SentinelPassword = os.Getenv(sentinelPasswordEnv)
	}
	return opts, err
}

// redisOf returns an instance's Redis, with passwords that only Kong can resolve taken from the environment.
func redisOf(in gateway.Instance) (redisconn.Options, error) {
	opts := *in.Config.Redis
	for _, secret := range []struct {
		field, env string
		value      *string
	}{
		{field: "redis.password", env: redisPasswordEnv, value: &opts.Password},
		{field: "redis.sentinel_password", env: sentinelPasswordEnv, value: &opts.SentinelPassword},
	} {
		if reference, unknown := in.Unknown[secret.field]; unknown {
			*secret.value = os.Getenv(secret.env)
			if *secret.value == "" {
				return opts, fmt.Errorf("%s is %s, whose value is not known here: put it in %s",
					secret.field, reference, secret.env)
			}
			opts.Unusable = "" // for want of that value
		}
	}
	opts.Password = cmp.Or(opts.Password, os.Getenv(redisPasswordEnv))
	opts.SentinelPassword = cmp.Or(opts.SentinelPassword, os.Getenv(sentinelPasswordEnv))
	return opts, in.Require(func(field string) bool {
		return strings.HasPrefix(field, "redis") && !strings.HasSuffix(field, "password")
	})
}
