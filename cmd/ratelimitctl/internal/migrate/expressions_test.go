package migrate_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/limiter"
)

const (
	advancedLimit = "name: rate-limiting-advanced, config: {strategy: local, limit: [5], window_size: [60]"
	bundledLimit  = "name: rate-limiting, config: {policy: local, "
)

func plugins(instances ...string) string {
	return kong3 + "plugins:\n- {" + strings.Join(instances, "}\n- {") + "}\n"
}

func TestExpressionsThatCannotBeCarriedAreLeftAsTheyWere(t *testing.T) {
	const gold = "consumer_groups: [{name: gold}]\n"
	const enforced = advancedLimit + ", enforce_consumer_groups: true, consumer_groups: [gold]}"
	const onGold = advancedLimit + "}, consumer_group: gold"
	for want, text := range map[string]string{
		"identifier: principal cannot":      plugins(advancedLimit + ", identifier: principal}"),
		"limit_by: principal cannot":        plugins(bundledLimit + "hour: 1, limit_by: principal}"),
		"condition: there is no variable":   plugins(advancedLimit + "}, condition: principal.id == 'a'"),
		"condition: syntax error":           plugins(advancedLimit + `}, condition: 'http.path ^= "/a"'`),
		"expressions.day: has no number":    plugins(bundledLimit + "hour: 1}, expressions: {day: '1'}"),
		"expressions.hour: it gives string": plugins(bundledLimit + "hour: 1}, expressions: {hour: http.host}"),
		"expressions.hour: is not":          plugins(advancedLimit + "}, expressions: {hour: '1'}"),
		"expressions: must be a mapping":    plugins(advancedLimit + "}, expressions: [a]"),
		"expressions.limit: must be":        plugins(advancedLimit + "}, expressions: {limit: '1'}"),
		"has more entries":                  plugins(advancedLimit + "}, expressions: {limit: ['1', '2']}"),
		"both beside config and in it":      plugins(advancedLimit + ", expressions: {cost: '1'}}, condition: 'true'"),
		"the group gold has a condition or": plugins(onGold+", expressions: {limit: ['1']}") + gold,
		"the group gold has a condition":    plugins(enforced, onGold+", condition: 'true'") + gold,
		"would then apply to the group too": plugins(advancedLimit+"}, condition: 'true'", onGold) + gold,
		"does not say which goes first":     plugins(enforced+", expressions: {limit: ['1']}", onGold) + gold,
		"identifier: differs":               plugins(advancedLimit+", custom_key: all}", onGold) + gold,
	} {
		if output, findings := run(t, text); output != text || !says(findings, finding.Error, want) {
			t.Errorf("%s\ngives %s\n%v\nwant an error with %q", text, output, findings, want)
		}
	}
}

func TestAConditionGoesToEachLimitOfItsInstanceAndNoOther(t *testing.T) {
	const costs = "name: response-ratelimiting, config: {policy: local, limits: {a: {hour: 1}, b: {hour: 2}}}"
	output, _ := run(t, plugins(costs+", condition: http.method == 'PUT'"))
	if strings.Count(output, "expressions: {condition: ") != 2 {
		t.Errorf("got\n%s", output)
	}
	output, _ = run(t, plugins(advancedLimit+"}, condition: http.method == 'PUT'", bundledLimit+"hour: 1}"))
	if strings.Count(output, "condition") != 1 || !strings.Contains(output, "rules:") {
		t.Errorf("got\n%s", output)
	}
}

func TestAGroupThatAnotherPluginsExpressionReadsIsKept(t *testing.T) {
	const acl = `name: acl, config: {deny_when: ['"gold" in consumer_group.names']}`
	output, _ := run(t, plugins(advancedLimit+"}, consumer_group: gold", acl)+"consumer_groups: [{name: gold}]\n")
	if !strings.Contains(output, "group_limits") || !strings.Contains(output, "consumer_groups: [{name: gold}]") {
		t.Errorf("got\n%s", output)
	}
}

func TestPeriodIsWrittenWhereItNamesTheSameCounter(t *testing.T) {
	for periods, want := range map[string]string{
		"month: 5":          "limit: [5], period: month, namespace",
		"year: 5":           "limit: [5], period: year, namespace",
		"day: 5":            "limit: [5], window_size: [86400], window_type: fixed, namespace",
		"hour: 1, month: 5": "limit: [1, 5], window_size: [3600, 2592000], window_type: fixed, calendar: true,",
	} {
		if output, _ := run(t, plugins(bundledLimit+periods+"}")); !strings.Contains(output, want) {
			t.Errorf("%s gives\n%s", periods, output)
		}
	}

	output, _ := run(t, plugins(bundledLimit+"month: 5}", bundledLimit+"hour: 9}, consumer_group: gold"))
	resolved := gatewayOf(t, output).Instances[0].Config.Main()
	if w := resolved.Groups[0].Windows[0]; w.Algorithm != limiter.Fixed || w.Size != time.Hour || w.Limit != 9 {
		t.Errorf("the group has %+v in\n%s", w, output)
	}
}

func gatewayOf(t *testing.T, text string) *gateway.Gateway {
	t.Helper()
	f := read(t, text)
	f.Env = os.LookupEnv
	g, err := gateway.Read(f, "")
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func TestASecondLimiterKeepsItsGroupsAsARule(t *testing.T) {
	output, findings := run(t, plugins(
		"name: rate-limiting-go, config: {strategy: local, identifier: ip, limit: [1], window_size: [1]}",
		advancedLimit+", enforce_consumer_groups: true, consumer_groups: [gold]}",
		"name: rate-limiting-advanced, consumer_group: gold, config: {limit: [50], window_size: [60]}",
	)+"consumer_groups: [{name: gold, consumers: [{username: ada}]}]\nconsumers: [{username: ada}]\n")
	rules := gatewayOf(t, output).Instances[0].Config.Rules()
	if len(rules) != 1 || rules[0].GroupOf([]string{"group:gold"}).Windows[0].Limit != 50 ||
		!strings.Contains(output, `"group:gold"`) || errorFields(findings) != nil {
		t.Errorf("got\n%s%v", output, findings)
	}
}
