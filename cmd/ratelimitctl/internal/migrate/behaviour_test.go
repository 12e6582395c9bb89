package migrate_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"rate-limiting-go/cmd/ratelimitctl/internal/check"
	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/cmd/ratelimitctl/internal/migrate"
	"rate-limiting-go/test/harness"
)

const kong3 = "_format_version: \"3.0\"\n"

// each returns what lies under keys in each plugin of a file, or "" where nothing does.
func each(t *testing.T, text string, keys ...string) (values []string) {
	for _, p := range read(t, text).Plugins() {
		values = append(values, kongfile.Text(p.Entity, keys...))
	}
	return values
}

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func says(findings []finding.Finding, severity finding.Severity, text string) bool {
	return slices.ContainsFunc(findings, func(f finding.Finding) bool {
		return f.Severity == severity && strings.Contains(f.String(), text)
	})
}

func TestNamespacesShareExactlyWhatTheOldPluginShared(t *testing.T) {
	const bundled = "{name: rate-limiting, config: {hour: 2}"
	const advanced = "{name: rate-limiting-advanced, config: {limit: [2], window_size: [1]}"
	for plugin, want := range map[string][]string{
		bundled:  {"global-2", "global-2", "route.r", "service.s.route.r", "global"},
		advanced: {"global-2", "consumer.c", "route.r", "service.s.route.r", "global"},
	} {
		text := kong3 + "plugins:\n"
		for _, scope := range []string{"", "consumer: c", "route: r", "route: r, service: s"} {
			text += "- " + plugin + ", " + scope + "}\n"
		}
		output, _ := run(t, text+"- {name: backpressure-go, config: {namespace: global}}")
		expect(t, each(t, output, "config", "namespace"), want...)
	}
}

func TestUnnamedServicesGetNamespacesOfTheirOwn(t *testing.T) {
	const service = "- {url: 'http://a', plugins: [{name: rate-limiting, config: {hour: 2}}]}\n"
	output, _ := run(t, kong3+"services:\n"+strings.Repeat(service, 5))
	namespaces := each(t, output, "config", "namespace")
	if len(slices.Compact(slices.Sorted(slices.Values(namespaces)))) != 5 {
		t.Errorf("got %q", namespaces)
	}
}

func TestInstancesThatOverrideEachOtherAreConvertedTogether(t *testing.T) {
	const good, bad = "config: {hour: 2}", "config: {hour: 2, policy: cluster}"
	const old, ours = "rate-limiting", "rate-limiting-go"
	for _, tc := range []struct {
		instances, want []string
	}{
		{[]string{"service: s, " + bad, good}, []string{old, old}},
		{[]string{bad, "route: r, " + good}, []string{old, old}},
		{[]string{"service: s, " + bad, "route: r, " + good, "service: other, " + good}, []string{old, old, ours}},
		{[]string{"service: s, " + bad, "consumer: c, " + good, "service: other, " + good}, []string{old, old, old}},
		{[]string{"service: s, enabled: false, " + bad, good}, []string{old, ours}},
		{[]string{"consumer_group: g, " + bad, good}, []string{old, old}},
		{[]string{"consumer_group: g, " + good, "route: r, " + bad, good}, []string{old, old, old}},
	} {
		text := kong3 + "routes: [{name: r, service: s}]\nplugins:\n"
		for _, instance := range tc.instances {
			text += "- {name: rate-limiting, " + instance + "}\n"
		}
		output, _ := run(t, text)
		expect(t, each(t, output, "name"), tc.want...)
		if !slices.Contains(tc.want, ours) && output != text {
			t.Errorf("nothing was converted, yet\n%s\nbecomes\n%s", text, output)
		}
	}
}

func TestWhatChangesIsSaid(t *testing.T) {
	const (
		redis    = "policy: redis, redis: {host: h"
		bundled  = "{name: rate-limiting, config: {"
		advanced = "{name: rate-limiting-advanced, config: {limit: [5], "
		response = "{name: response-ratelimiting, config: {"
	)
	for _, tc := range []struct {
		version, plugin string
		severity        finding.Severity
		want            string
	}{
		{"3.0", bundled + "day: 5, " + redis + "}}}", finding.Warning, "ratelimitctl import --file"},
		{"3.0", bundled + "month: 5}}", finding.Warning, "its counts start at zero"},
		{"3.0", advanced + "window_size: [86400], strategy: redis}}", finding.Warning, "its counts start at zero"},
		{"3.0", bundled + "hour: 5, " + redis + ", username: u}}}", finding.Warning, "needs other commands"},
		{"3.0", bundled + "hour: 5, " + redis + "}, fault_tolerant: false}}", finding.Note, "503"},
		{"3.0", bundled + "hour: 5}}", finding.Note, "it meant cluster"},
		{"1.1", bundled + "hour: 5}}", finding.Error, "meant cluster with a database"},
		{"3.0", advanced + "window_size: [1], sync_rate: 1}}", finding.Warning, "unset meant cluster"},
		{"1.1", advanced + "window_size: [1], sync_rate: 1}}", finding.Error, "meant cluster with a database"},
		{
			"3.0", advanced + "window_size: [1], strategy: redis, redis: {port: '{vault://env/p}'}}}",
			finding.Error, "port is a vault reference",
		},
		{"3.0", response + "limits: {a: {hour: 1}}}}", finding.Warning, "refused before the upstream"},
	} {
		output, findings := run(t, fmt.Sprintf("_format_version: %q\nplugins: [%s]", tc.version, tc.plugin))
		if !says(findings, tc.severity, tc.want) || strings.Contains(output, "fallback") {
			t.Errorf("%s\ngives %s\n%v\nwant a %s with %q", tc.plugin, output, findings, tc.severity, tc.want)
		}
	}
}

func TestAnInstanceThatCannotBeFoundIsAnError(t *testing.T) {
	for _, text := range []string{
		"plugins: {name: rate-limiting, config: {hour: 5}}",
		"---\n{kind: kongplugin, metadata: {name: a}, plugin: rate-limiting}",
		"services: [{name: s, plugin: [{name: rate-limiting, config: {hour: 5}}]}]",
	} {
		if _, findings := run(t, kong3+text); !says(findings, finding.Error, "not in a list of plugins") {
			t.Errorf("%s: %v", text, findings)
		}
	}
}

func TestTheOutputAppliesWhereTheInputCameFrom(t *testing.T) {
	const plugins = `consumer_groups: [{name: staff}]
plugins:
- id: 6f1c0f5e-0000-4000-8000-000000000001
  instance_name: quota
  name: rate-limiting
  config: {hour: 5}
- name: key-auth
  ordering: {after: {access: [rate-limiting]}}
`
	output, _ := run(t, kong3+"_workspace: default\n"+plugins)
	if want := kong3 + `consumer_groups: [{name: staff}]
plugins:
- instance_name: quota-go
  name: rate-limiting-go
  config: {limit: [5], window_size: [3600], window_type: fixed, strategy: local, namespace: global}
- name: key-auth
  ordering: {after: {access: [rate-limiting, rate-limiting-go]}}
`; output != want {
		t.Errorf("got\n%s", output)
	}
	output, findings := run(t, kong3+"_workspace: shop\n"+plugins)
	if !strings.Contains(output, "_workspace: shop") ||
		!says(findings, finding.Warning, "only Kong Enterprise has workspaces") {
		t.Errorf("got\n%s%v", output, findings)
	}
}

func TestASharedAnchorIsConvertedWhereItStands(t *testing.T) {
	output, _ := run(t, kong3+`_ignore:
- &gold 1000
- &usual {minute: 10}
- &whole
  name: rate-limiting
  config:
    day: *gold
routes:
- {name: a, plugins: [{name: rate-limiting, config: *usual}]}
- {name: b, plugins: [{name: rate-limiting, config: *usual}]}
- {name: c, plugins: [*whole]}
- {name: d, plugins: [*whole]}
`)
	if want := kong3 + `_ignore:
- &gold 1000
- &usual {limit: [10], window_size: [60], window_type: fixed, strategy: local}
- &whole
  name: rate-limiting-go
  config: &shared-1
    limit: [*gold]
    window_size: [86400]
    window_type: fixed
    strategy: local
routes:
- {name: a, plugins: [{name: rate-limiting-go, config: {<<: *usual, namespace: route.a}}]}
- {name: b, plugins: [{name: rate-limiting-go, config: {<<: *usual, namespace: route.b}}]}
- {name: c, plugins: [{<<: *whole, config: {<<: *shared-1, namespace: route.c}}]}
- {name: d, plugins: [{<<: *whole, config: {<<: *shared-1, namespace: route.d}}]}
`; output != want {
		t.Errorf("got\n%s", output)
	}
}

func TestAShadowStandsBesideTheOldPlugin(t *testing.T) {
	const before = kong3 + `plugins:
- name: rate-limiting
  instance_name: quota
  config: {month: 20, policy: redis, redis: {host: h}}
`
	output, _ := runWith(t, before, migrate.Options{Shadow: true})
	if !strings.HasPrefix(output, before) {
		t.Errorf("the old plugin has changed:\n%s", output)
	}
	expect(t, each(t, output, "instance_name"), "quota", "quota-go")
	expect(t, each(t, output, "config", "dry_run"), "", "true")
	expect(t, each(t, output, "config", "hide_client_headers"), "", "true")
	expect(t, each(t, output, "config", "namespace"), "", "shadow.global")
}

// largeFile returns a decK file with a limit of its own on each of so many services.
func largeFile(services int, plugin, settings string) string {
	var text strings.Builder
	text.WriteString(kong3 + "services:\n")
	for i := range services {
		fmt.Fprintf(&text, "- name: s%d\n  url: http://s%[1]d.internal\n", i)
		fmt.Fprintf(&text, "  routes:\n  - name: r%d\n    paths: [/%[1]d]\n", i)
		fmt.Fprintf(&text, "  plugins:\n  - name: key-auth\n  - name: %s\n", plugin)
		fmt.Fprintf(&text, "    config:\n      "+settings+"\n", i+1)
	}
	return text.String()
}

// Time is left to the benchmarks. Allocations do not depend on what else the machine is doing.
func TestWorkGrowsLinearly(t *testing.T) {
	allocations := func(services int) float64 {
		text := largeFile(services, "rate-limiting", "minute: %d")
		return testing.AllocsPerRun(1, func() {
			output, _ := run(t, text)
			check.File(read(t, output))
		})
	}
	if small, large := allocations(100), allocations(1000); large > 11*small {
		t.Errorf("ten times the services take %.1f times the allocations", large/small)
	}
}

// withExpressions is a limit with two expressions, one of them its own. It ends a plugin's config.
const withExpressions = `{limit: [5], window_size: [60]}
    expressions: {limit: ['"vip" in consumer.tags ? %d : 5']}
    condition: http.method != "OPTIONS"`

// organisations returns a file with so many consumers, in organisations of five that have their own limit.
func organisations(consumers int) string {
	var text strings.Builder
	text.WriteString(kong3 + "plugins: [{name: rate-limiting-go, config: {namespace: api, identifier: tag, " +
		"tag_prefix: 'org:', limit: [1], period: month}}]\nconsumers:\n")
	for i := range consumers {
		fmt.Fprintf(&text, "- username: u%d\n  tags: ['org:%d', 'limit:api:month=%[2]d']\n", i, i/5)
	}
	return text.String()
}

// measure runs the real command on a file, and returns what it printed.
func measure(b *testing.B, command, name, text string) (output string) {
	binary, err := harness.Build("cmd/ratelimitctl")
	if err != nil {
		b.Fatal(err)
	}
	b.Run(command+"/"+name, func(b *testing.B) {
		for b.Loop() {
			cmd := exec.CommandContext(b.Context(), binary, command, "-")
			cmd.Stdin = strings.NewReader(text)
			printed, err := cmd.Output()
			if err != nil {
				b.Fatal(err)
			}
			output = string(printed)
			b.ReportMetric((cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), "cpu-s")
			b.ReportMetric(float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024, "peak-MiB")
			b.ReportMetric(float64(len(text))/1e6, "file-MB")
		}
	})
	return output
}

func BenchmarkMigrateAndCheck(b *testing.B) {
	for _, services := range []int{3_000, 30_000} {
		name := fmt.Sprint(services, " services")
		migrated := measure(b, "migrate", name, largeFile(services, migrate.Advanced, withExpressions))
		measure(b, "check", name, migrated)
	}
	measure(b, "check", "100000 consumers", organisations(100_000))
}
