package configtest

import (
	"math/rand/v2"
	"regexp"
	"strings"
)

// shapes are configs in which <a|b> stands for a or b. Each lies around some of the schema's invariants.
var shapes = []string{
	`"limit": [3, 2, 1], "window_size": [<1|2|3>, <2|4|5>, <1|4|6>]`,
	`"rules": [{"name": "<a|b>", ` + window + `}, {"name": "<b|c>", ` + window + `}, {"name": "<a|d|A>", ` +
		`` + window + `}]`,
	`"rules": [{"name": "a", "cost": <null|1|2|3|5|6|20000>, "limit": [<1|5>, 9], "window_size": [1, <1|2|3>], ` +
		`` + algorithm + `}]`,
	`"window_type": <null|"fixed"|"sliding_log"|"token_bucket"|"leaky_bucket">, "group_limits": [{"group": "a", ` +
		`"limit": [1, <10000|10001>], "window_size": [1, <1|2|3>], ` + algorithm + `}]`,
	`"rules": [{"name": "a", "limit": [<1|5>, 9], "window_size": [1, 2], ` + algorithm + `, ` + onReply + `}]`,
	`"window_type": <null|"fixed"|"sliding_log"|"token_bucket">, ` + onReply + `, "group_limits": [{"group": "a", ` +
		`"limit": [<1|5>, 9], "window_size": [1, 2], ` + algorithm + `}]`,
	`"window_size": <null|[60]>, "period": <null|"month">, "overage": <null|0|3>, "cost": <null|5|6>, ` +
		`"limit": [<0|5>]`,
	`"window_type": <null|"fixed"|"token_bucket"|"sliding_log">, "group_limits": [{"group": "a", ` +
		`"limit": <[0]|[10001]|[1, 2]>, <"period": "week"|"period": null|"window_size": [1, 2]>, ` +
		`"overage": <null|null|0|-1>, "burst_size": <null|null|[1]>}]`,
	`"rules": [{"name": "a", "limit": [5], "period": "day", "overage": <null|1>, ` + onReply + `, "group_limits": [` +
		`{"group": "a", "limit": <[0]|[1]|[9, 9]>, "window_type": <null|"sliding_log">, "overage": <null|0>}]}]`,
	`"on_reply": <null|{}>, "expressions": {"limit": <null|[""]|["1", "2"]>, "reply_cost": <null|""|"cost">}`,
	verified,
	`"rules": [{"name": "a", ` + window + `, ` + verified + `}]`,
	`"bypass": {"header_name": <null|"X-Pass">, "header_value": <null|"open"|"{vault://env/pass}">}`,
	`"bypass": {"ips": ["10.0.0.1", "<|1|::1|1:2:3|1:2:3:4|12345>:<|ffff|1:2|:>:` +
		`<|1|1:2|1:2:3|1.2.3.4|1.2.3|1.2.3.256|01.2.3.4|1:1.2.3.4><|/64>"]}`,
	`"error_code": <null|200|407|408|429|444|499|500>`,
}

const (
	window    = `"limit": [5], "window_size": [60]`
	algorithm = `<"window_type": null|"window_type": "sliding_log"|"window_type": "leaky_bucket"|"burst_size": [1, ` +
		`1]|` +
		`"window_type": "token_bucket", "burst_size": [0, 5]|"window_type": "leaky_bucket", "burst_size": [2, 4]>`
	onReply = `"on_reply": {"reserve": <null|0|1|2|5|6>, "cost_header": <null|"X-Cost">, ` +
		`"llm_tokens": <null|null|null|{}>}`
	verified = `"verify_header": <null|false|true|true>, "header_name": "X-Org", "identifier": <null|"ip"|"header">, ` +
		`"limit_by": <null|null|"ip"|"header">, "compound_identifier": <null|[]|["ip"]|["ip", "header"]>`
)

var choice = regexp.MustCompile(`<[^>]*>`)

// NearInvariants returns configs that keep or narrowly break the invariants, which only the bridge enforces.
func NearInvariants() (configs [][]byte) {
	random := rand.New(rand.NewPCG(5, 6))
	for _, shape := range shapes {
		if !strings.HasPrefix(shape, `"limit"`) {
			shape = window + ", " + shape
		}
		seen := map[string]bool{}
		for range 200 {
			settings := choice.ReplaceAllStringFunc(shape, func(choices string) string {
				all := strings.Split(choices[1:len(choices)-1], "|")
				return all[random.IntN(len(all))]
			})
			if !seen[settings] {
				seen[settings] = true
				configs = append(configs, []byte("{"+settings+"}"))
			}
		}
	}
	return configs
}
