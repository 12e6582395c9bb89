package spec

import (
	"fmt"
	"strings"
	"testing"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

func TestAMistakeIsRefusedOnWriteOrRunsWithItsSafestReading(t *testing.T) {
	const (
		roomy = `"limit": [9], "window_size": [3600], `
		two   = `"limit": [2], "window_size": [3600]`
	)
	g := gatewaytest.Load(t, openAPI(hourly(1)))
	for i, tc := range []struct {
		fields, blamed string
		admitted       int
	}{
		{`"limit": [5, 2], "window_size": [3600, 3600]`, "window_size", 2},
		{
			roomy + `"rules": [{"name": "a", "limit": [5], "window_size": [3600]}, {"name": "a", ` + two + `}]`, "name",
			2,
		},
		{roomy + `"rules": [{"name": "a", "cost": 3, ` + two + `}]`, "cost", 1},
		{roomy + `"rules": [{"name": "a", "cost": 2, "window_type": "leaky_bucket", ` + two + `}]`, "cost", 1},
		{two + `, "group_limits": [{"group": "a", "burst_size": [1], ` + two + `}]`, "burst_size", 2},
		{two + `, "bypass": {"ips": ["1::2::3"]}`, "ips", 2},
		{two + `, "error_code": 444`, "error_code", 2},
	} {
		if g.Nodes[0].FrontEnd == harness.Bridge {
			_, answer := kongRefuses(t, g, []byte("{"+tc.fields+"}"))
			if !strings.Contains(answer, `"`+tc.blamed+`":"`) {
				t.Errorf("%s: Kong answered %s", tc.fields, answer)
			}
			continue
		}
		g.Load(openAPI(fmt.Sprintf("namespace: mistake-%d, %s", i, tc.fields)))
		g.ExpectAdmitted(tc.admitted, "/a")
	}
}

func TestEveryErrorCodeThatTheSchemaAllowsReachesTheClient(t *testing.T) {
	gatewaytest.NeedKong(t)
	var codes []int
	routes := "services:\n- {name: api, url: 'http://upstream:8080', routes: ["
	for code := 400; code < 600; code++ {
		if code != 408 && code != 444 && code != 499 {
			codes = append(codes, code)
			routes += fmt.Sprintf(
				"{name: r%[1]d, paths: [/%[1]d], plugins: [{name: rate-limiting-go, config: {%[2]s, "+
					"error_code: %[1]d}}]},",
				code,
				hourly(1),
			)
		}
	}
	g := gatewaytest.Load(t, routes+"]}")
	for _, code := range codes {
		g.Get(fmt.Sprint("/", code)).Expect(200)
		if r := g.Get(fmt.Sprint("/", code)); r.Status != code || !strings.Contains(r.Body, "API rate limit exceeded") {
			t.Errorf("error_code %d: got %v", code, r)
		}
	}
}
