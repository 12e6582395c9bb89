package spec

import (
	"encoding/json"
	"errors"
	"flag"
	"maps"
	"math/rand/v2"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"rate-limiting-go/plugin/ratelimit/config"
	"rate-limiting-go/plugin/ratelimit/config/configtest"
	"rate-limiting-go/plugin/schema"
	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
	"rate-limiting-go/test/publicconfigs"
)

// kongRefuses returns the fields for which Kong refuses a config, as far down as records go, and its answer.
func kongRefuses(t *testing.T, g *gatewaytest.Gateway, settings []byte) (fields []string, answer string) {
	t.Helper()
	r := g.Nodes[0].Admin(http.MethodPost, "/schemas/plugins/validate",
		`{"name": "`+config.Name+`", "config": `+string(settings)+`}`)
	var body struct{ Fields struct{ Config any } }
	err := json.Unmarshal([]byte(r.Body), &body)
	if err != nil || r.Status != http.StatusOK && body.Fields.Config == nil {
		t.Fatalf("%s: Kong answered %v", settings, r)
	}
	var collect func(prefix string, reasons any)
	collect = func(prefix string, reasons any) {
		record, _ := reasons.(map[string]any)
		for name, nested := range record {
			fields = append(fields, prefix+name)
			collect(prefix+name+".", nested)
		}
	}
	collect("", body.Fields.Config)
	return fields, r.Body
}

func TestKongJudgesPublicConfigsAsExpected(t *testing.T) {
	gatewaytest.NeedKong(t)
	configs, g := publicconfigs.Advanced(t), gatewaytest.Load(t, openAPI(hourly(1)))
	for _, c := range configs {
		if fields, answer := kongRefuses(t, g, c.JSON); !c.Expects(fields) {
			t.Errorf("%s should be refused for %v, and Kong says %s", c.Name, c.RefusedFor, answer)
		}
	}
}

func TestKongSaysWhatToWriteInstead(t *testing.T) {
	gatewaytest.NeedKong(t)
	g := gatewaytest.Load(t, openAPI(hourly(1)))
	for fields, want := range map[string]string{
		`"strategy": "cluster"`:           "Kong's Postgres",
		`"enforce_consumer_groups": true`: "add {group, limit, window_size}",
		`"limit_by": "header"`:            "limit_by header needs the field header_name",
		`"sync_rate": 0.01`:               "from 0.02",
		`"rules": [{"name": "a", "limit": [1, 2], "window_size": [1]}]`: "same number of entries",
		`"redis": {"cloud_authentication": {"auth_provider": "aws"}}`:   "IAM is not supported",
	} {
		_, answer := kongRefuses(t, g, []byte(`{"limit": [5], "window_size": [60], `+fields+`}`))
		if !strings.Contains(answer, want) {
			t.Errorf("%s: no %q in %s", fields, want, answer)
		}
	}
}

func TestAnUnresolvedVaultReferenceIsNeverTakenForAValue(t *testing.T) {
	gatewaytest.NeedKong(t)
	const unset = `"{vault://env/not-set}"`
	g := gatewaytest.Load(t, openAPI(hourly(1)+", bypass: {header_name: X-Pass, header_value: "+unset+"}"))
	g.ExpectAdmitted(1, "/a", "X-Pass: {vault://env/not-set}")
	g.Get("/a", "X-Pass: ").Expect(429)
}

// A control plane sends every field that has a value, and a data plane refuses one that it does not know.
func TestAConfigOfTheLastReleaseIsStoredWithNoNewField(t *testing.T) {
	gatewaytest.NeedKong(t)
	fields := hourly(1) + ", group_limits: [{group: a, " + hourly(1) + "}], bypass: {}, throttling: {}, redis: {}"
	rule := "name: a, " + hourly(1)
	if harness.SelectedFrontEnd() == harness.Bridge {
		fields += ", on_reply: {llm_tokens: {input: 1, output: 1}}"
		rule += ", on_reply: {llm_tokens: {input: 1, output: 1}}"
	}
	stored := func(release harness.Release) map[string]any {
		gw := gatewaytest.Start(t, harness.Options{
			Workers: 1, Releases: []harness.Release{release}, Config: openAPI(fields + ", rules: [{" + rule + "}]"),
		})
		type plugin struct {
			Name   string
			Config map[string]any
		}
		plugins := decodeJSON[struct{ Data []plugin }](gw.Nodes[0].Admin(http.MethodGet, "/plugins", "").Body).Data
		ours := plugins[slices.IndexFunc(plugins, func(p plugin) bool { return p.Name == config.Name })]
		dropNulls(ours.Config)
		return ours.Config
	}
	last, err := harness.BuildRelease(harness.Release020)
	if err != nil {
		t.Fatal(err)
	}
	before := stored(last)
	if now := stored(harness.Release{}); !reflect.DeepEqual(now, before) {
		t.Errorf("Kong stores\n%v\nand for the last release it stored\n%v", now, before)
	}
}

func dropNulls(value any) {
	switch value := value.(type) {
	case map[string]any:
		maps.DeleteFunc(value, func(_ string, member any) bool { return member == nil })
		for _, member := range value {
			dropNulls(member)
		}
	case []any:
		for _, entry := range value {
			dropNulls(entry)
		}
	}
}

var everyMutation = flag.Bool("every-mutation", false, "ask Kong about every generated config, not a tenth of them")

func TestKongAndTheOfflineValidatorAgree(t *testing.T) {
	gatewaytest.NeedKong(t)
	g := gatewaytest.Load(t, openAPI(hourly(1)))
	declared := config.Schema
	if g.Nodes[0].FrontEnd != harness.Bridge {
		declared = declared.WithoutBridge()
	}
	verdicts := map[bool]int{}
	compare := func(settings []byte) {
		_, err := declared.Validate(configtest.Decode(settings))
		theirs, answer := kongRefuses(t, g, settings)
		if (err == nil) != (theirs == nil) {
			t.Errorf("%s\noffline: %v\nKong: %s", settings, err, answer)
		}
		problems, _ := errors.AsType[schema.Problems](err)
		for _, p := range problems {
			if !slices.Contains(theirs, p.Path[0].Name) {
				t.Errorf("%s\noffline: %v\nKong names another field: %s", settings, p, answer)
			}
		}
		verdicts[err == nil]++
	}

	sampler := rand.New(rand.NewPCG(3, 4))
	for _, settings := range configtest.Mutations() {
		if *everyMutation || sampler.IntN(10) == 0 {
			compare(settings)
		}
	}
	for _, settings := range configtest.NearInvariants() {
		if *everyMutation || sampler.IntN(4) == 0 {
			compare(settings)
		}
	}
	t.Logf("%d configs were valid and %d were not", verdicts[true], verdicts[false])
}

func decodeJSON[T any](text string) (value T) {
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		panic(err)
	}
	return value
}
