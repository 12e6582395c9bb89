package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"rate-limiting-go/cmd/ratelimitctl/internal/doctor"
	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongadmin"
	"rate-limiting-go/plugin/backpressure"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/ratelimit/config"
)

// Where Kong listens by default.
const (
	defaultAdminURL  = "http://127.0.0.1:8001"
	defaultStatusURL = "http://127.0.0.1:8007"
)

var doctorParts = []string{"kong", "socket", "redis"}

type doctorFlags struct {
	deployment
	socket, kongUser  string
	metricsURLs, only []string
	strict            bool
}

type doctorReport struct {
	Healthy bool            `json:"healthy"`
	Checks  []doctor.Result `json:"checks"`
}

func (d *doctorFlags) isBad(r doctor.Result) bool {
	return r.Status == doctor.Failed || d.strict && r.Status == doctor.Warning
}

func newDoctor() *cobra.Command {
	var flags doctorFlags
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check Kong, the plugin server and Redis, and say how to fix them",
		Long: `Check the three parts that limiting depends on. Run this where Kong runs.

  kong     The Admin API (by default ` + defaultAdminURL + `), Kong's version, which front end
           each plugin uses, whether the bridge could start its servers, and the config of each
           instance. On a control plane, whether its data planes take the configuration. On a
           data plane, --admin names the Status API (by default ` + defaultStatusURL + `).
  socket   That the plugin server answers both front ends, and that Kong's workers can reach it.
  redis    The login, the topology, the eviction policy, persistence and the permissions.
           This writes a few keys, which expire within seconds.

It also asks each server what trouble it has seen: those that the bridge runs on this machine, or
those that --metrics names. The exit code is 1 if a check fails, or with --strict if one warns.

` + deploymentHelp,
		Example: `  sudo ratelimitctl doctor
  ratelimitctl doctor --only kong --metrics http://10.0.0.7:9542/metrics --metrics http://10.0.0.8:9542/metrics
  ratelimitctl doctor --only redis --redis redis://10.0.0.5:26379 --sentinel-master limits`,
		Args:              withUsage(cobra.NoArgs),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			results, err := flags.examine(cmd)
			if err != nil {
				return err
			}
			report := doctorReport{Checks: results, Healthy: !slices.ContainsFunc(results, flags.isBad)}
			err = show(cmd, report, func(p page) { printChecks(p, results) })
			if err != nil || report.Healthy {
				return err
			}
			return errFindings
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().StringSliceVar(&flags.only, "only", doctorParts, "the `parts` to check")
	cmd.Flags().BoolVar(&flags.strict, "strict", false, "exit with 1 on warnings too")
	cmd.Flags().StringVar(&flags.socket, "socket", "",
		"the `path` of the plugin server's socket (default: where Kong looks for it, or the systemd unit's)")
	cmd.Flags().StringArrayVar(&flags.metricsURLs, "metrics", nil,
		"the `URL` of a plugin server's metrics; repeat it for each server")
	cmd.Flags().StringVar(&flags.kongUser, "kong-user", "",
		"the `user` that Kong's workers run as, if they cannot be seen from here")
	// The flag exists.
	_ = cmd.RegisterFlagCompletionFunc("only", cobra.FixedCompletions(doctorParts, cobra.ShellCompDirectiveNoFileComp))
	flags.addFlags(cmd)
	return cmd
}

func (d *doctorFlags) examine(cmd *cobra.Command) (results []doctor.Result, err error) {
	isUnknown := func(part string) bool { return !slices.Contains(doctorParts, part) }
	if len(d.only) == 0 || slices.ContainsFunc(d.only, isUnknown) {
		return nil, fmt.Errorf("--only takes any of %s", strings.Join(doctorParts, ", "))
	}
	err = d.load(cmd)
	if err != nil {
		return nil, err
	}

	ctx := cmd.Context()
	var node doctor.Node
	var admin *kongadmin.Client // nil unless it answers
	if slices.Contains(d.only, "kong") {
		node, admin, results, err = d.findKong(ctx)
		if err != nil {
			return nil, err
		}
	}
	var servers []doctor.Server
	if slices.Contains(d.only, "socket") {
		servers = d.serversHere(node)
	}
	metrics := d.metricsSources(servers)

	if admin != nil {
		results = append(results, doctor.Configs(ctx, admin, len(metrics) > 0)...)
	} else {
		results = append(results, doctor.Mistakes(d.instances())...)
	}
	if node.LacksRedisURL() && os.Getenv(fields.RedisURLEnv) != "" {
		results = append(results, doctor.Result{
			Check:  "environment",
			Status: doctor.Failed,
			Detail: fields.RedisURLEnv + " is set here but not for Kong, so configs that name no Redis count alone",
			Fix:    "put it in Kong's environment, and restart Kong; a reload does not read it",
		})
	}
	if admin != nil && node.IsControlPlane() {
		results = append(results, doctor.DataPlanes(ctx, admin, time.Now())...)
	}
	for _, source := range metrics {
		results = append(results, doctor.Metrics(ctx, source, node)...)
	}
	for _, server := range servers {
		results = append(results, examineSocket(ctx, server, node)...)
	}
	if !slices.Contains(d.only, "redis") {
		return results, nil
	}
	redis, err := d.examineRedis(ctx, admin, node)
	return append(results, redis...), err
}

// findKong asks the Admin API about the node, or else the Status API. It returns the former if that answers.
func (d *doctorFlags) findKong(ctx context.Context) (doctor.Node, *kongadmin.Client, []doctor.Result, error) {
	admin, err := d.admin(defaultAdminURL)
	if err != nil {
		return doctor.Node{}, nil, nil, err
	}
	node, results := doctor.Kong(ctx, admin)
	if node.Version != "" {
		return node, admin, results, nil
	}
	status, err := d.admin(defaultStatusURL)
	if err != nil || len(results) > 1 { // the Admin API is there, and broken
		return node, nil, results, err
	}
	dataPlane, found := doctor.DataPlane(ctx, status)
	if found != nil {
		return dataPlane, nil, found, nil
	}
	return node, nil, results, nil
}

// serversHere returns the plugin servers whose sockets are to be checked. It leaves out those that Kong has
// spoken for: a control plane has none, and one that the bridge runs is out of reach in another container.
func (d *doctorFlags) serversHere(node doctor.Node) (servers []doctor.Server) {
	for _, name := range []string{config.Name, backpressure.Name} {
		server := doctor.Server{Name: name, Socket: node.SocketHere(name), WorkerUser: d.kongUser}
		state := node.Servers[name]
		switch {
		case name == config.Name && d.socket != "":
			server.Socket = d.socket
		case name == backpressure.Name && !node.Uses(name), node.IsControlPlane():
			continue
		case state.Launched && (!state.Listening || !node.IsHere()):
			continue
		}
		servers = append(servers, server)
	}
	return servers
}

// metricsSources returns the metrics that --metrics names, or else those of the servers that the bridge runs.
func (d *doctorFlags) metricsSources(servers []doctor.Server) (sources []doctor.MetricsSource) {
	for _, url := range d.metricsURLs {
		sources = append(sources, doctor.MetricsAt(url))
	}
	if sources != nil {
		return sources
	}
	for _, server := range servers {
		source, found := doctor.MetricsBeside(server)
		if found {
			sources = append(sources, source)
		}
	}
	return sources
}

func examineSocket(ctx context.Context, server doctor.Server, node doctor.Node) []doctor.Result {
	_, err := os.Stat(server.Socket)
	if server.Name == backpressure.Name && err != nil && !node.IsHere() {
		return []doctor.Result{{
			Check:  "socket",
			Status: doctor.Warning,
			Detail: server.Name + " was not checked, since its socket is not on this machine",
			Fix:    "run this where Kong runs",
		}}
	}
	return doctor.Socket(ctx, server, node)
}

// examineRedis checks each Redis that the flags or the file name, or else those of Kong's instances.
func (d *doctorFlags) examineRedis(
	ctx context.Context, admin *kongadmin.Client, node doctor.Node,
) (results []doctor.Result, err error) {
	unchecked := func(detail string, err error) ([]doctor.Result, error) {
		return []doctor.Result{
			{Check: "redis", Status: doctor.Warning, Detail: "not checked: " + detail, Fix: err.Error()},
		}, nil
	}
	var running *gateway.Gateway
	if admin != nil && d.file == nil {
		running, err = fetchGateway(ctx, admin)
		if err != nil && d.redisURL == "" {
			return unchecked("Kong's config cannot be read", err)
		}
	}
	// Where Kong has said how it is set up, a Redis on this machine's default port would be a guess.
	if !d.knowsARedis(running) && (node.IsControlPlane() || node.Servers[config.Name].Launched) {
		advice := errors.New("set " + fields.RedisURLEnv + " here as it is set for Kong, or pass --redis")
		if running != nil && node.LacksRedisURL() {
			advice = errors.New("to count on all nodes together, give Kong " + fields.RedisURLEnv + " and restart it")
			return unchecked("this node has no Redis, and counts by itself", advice)
		}
		return unchecked("nothing here names a Redis", advice)
	}
	servers, err := d.servers(running)
	switch {
	case errors.Is(err, errNoRedis):
		return unchecked("each node seems to count by itself", err)
	case err != nil && running != nil:
		return unchecked("Kong's config does not say how to log in", err)
	case err != nil:
		return nil, err
	}
	for _, server := range servers {
		instances := server.Instances
		if len(instances) == 0 { // --redis has named it
			instances = d.instances()
		}
		results = append(results, doctor.Redis(ctx, server.Options, d.keyPrefix, longestWindow(instances))...)
	}
	return results, nil
}

// knowsARedis reports whether the flags, the environment or the running configs, if any, name a Redis.
func (d *doctorFlags) knowsARedis(running *gateway.Gateway) bool {
	if d.file != nil || d.namedRedis() != "" {
		return true
	}
	return running != nil && slices.ContainsFunc(running.Instances, usesRedis)
}

// longestWindow returns the size of the longest window that the instances count in Redis.
func longestWindow(instances []*gateway.Instance) (longest time.Duration) {
	for _, in := range instances {
		if in.Local {
			continue
		}
		for _, window := range in.Config.AllWindows() {
			longest = max(longest, window.Size)
		}
	}
	return longest
}

func printChecks(p page, results []doctor.Result) {
	for _, r := range results {
		p.line("%-8s %-15s %s", r.Status, r.Check, r.Detail)
		if r.Fix != "" {
			p.line("%-8s %-15s %s", "", "  to fix:", r.Fix)
		}
	}
}
