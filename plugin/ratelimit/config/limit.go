package config

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/schema"
)

// A Limit says which requests are counted, whose count together, and how many may pass. The main limit
// and each rule are one.
type Limit struct {
	Name      string // empty for the main limit
	When      Conditions
	Identity  fields.Identity
	CustomKey string // if it is set, it replaces Identity

	Windows []limiter.Window
	Overage int64        // as in [limiter.Check]
	Groups  []GroupLimit // see [Limit.GroupOf]

	// GroupIndex leads from a consumer's tag to the first entry of Groups that the tag selects.
	GroupIndex map[string]int

	Cost     int64    // of one request
	OnReply  *OnReply // nil unless the reply decides the cost
	Ban      time.Duration
	NotifyAt []int // percentages
	DryRun   bool  // of this rule alone; [Config.DryRun] is for all limits

	Expressions Expressions

	// The refusal. A rule that sets none has the main limit's.
	ErrorCode    int
	ErrorMessage string
}

// AllWindows returns the windows of l and of each of its groups.
func (l *Limit) AllWindows() []limiter.Window {
	windows := slices.Clone(l.Windows)
	for _, group := range l.Groups {
		windows = append(windows, group.Windows...)
	}
	return windows
}

var defaultRefusal = Limit{ErrorCode: http.StatusTooManyRequests, ErrorMessage: "API rate limit exceeded"}

// addLimit reads the main limit or a rule. It takes the refusal of parent unless v has its own.
func (c *Config) addLimit(v schema.Values, parent *Limit) {
	l := &Limit{
		Identity:     fields.ResolveIdentity(v),
		Cost:         1,
		ErrorCode:    fields.ResolveErrorCode(v, parent.ErrorCode),
		ErrorMessage: parent.ErrorMessage,
	}
	v.Fill(l)
	v.Fill(&l.When)
	if n := namesakes(v); n > 0 {
		l.Name += "~" + strconv.Itoa(n+1) // no configured name has a tilde
	}
	written := windowsOf(v)
	l.Overage = written.usableOverage()
	l.Windows = written.resolve()
	if written.overflows(l.Cost) {
		widen(l.Windows, l.Cost)
	}
	if v.Has("on_reply") && written.algorithm.CanAdjust() {
		l.OnReply = resolveOnReply(v.Record("on_reply"))
	}
	c.Mistakes = append(c.Mistakes, l.compileExpressions(v, written)...)
	c.Limits = append(c.Limits, l)
}

// limitFields are those that the main limit and each rule have alike.
var limitFields = slices.Concat(windowFields, fields.IdentityFields(fields.ByConsumer), conditionFields, []schema.Field{
	{
		Name: "custom_key", Type: schema.String, Must: shortText.Must,
		Doc: "Counts all requests under this one name, in place of `identifier`. " +
			"Beside `expressions.custom_key`, it is for the requests that get no key from the expression.",
		Into: schema.Bind(func(l *Limit, key string) { l.CustomKey = key }),
	},
	groupLimitsField,
	expressionsField,
	onReplyField.With(groupsSettle, groupsFitReserve),
	{
		Name: "ban_seconds", Type: schema.Integer, IfUnset: "no ban",
		Must: must{schema.Between(0, limiter.Year.Seconds())},
		Doc:  "A client that uses this limit up is banned for this many seconds, on all nodes.",
		Into: schema.Bind(func(l *Limit, n int64) { l.Ban = time.Duration(n) * time.Second }),
	},
	{
		Name: "notify_at", Type: schema.Array, Must: must{schema.Length(0, 16)},
		Elements: &schema.Field{Type: schema.Integer, Must: must{schema.Between(1, 100)}},
		Doc: "Percentages of this limit's longest window. The request that reaches one gets an audit record with " +
			"`threshold`, once in each window over all nodes.",
		Into: schema.Bind(func(l *Limit, percentages []int64) {
			for _, percentage := range percentages {
				l.NotifyAt = append(l.NotifyAt, int(percentage))
			}
		}),
	},
})

var limitChecks = slices.Concat(windowChecks(schema.Set), fields.IdentityChecks, []schema.Check{
	{
		If: "period", IfUnset: true, Then: "window_size", Must: must{schema.Set},
		Refusal: "limit needs window_size, or a period such as month",
	},
})

var costField = schema.Field{
	Name: "cost", Type: schema.Integer, IfUnset: "`1`", Must: must{schema.Between(1, limiter.MaxLimit)},
	Doc:        "How much of this limit one request uses. It must fit in each window.",
	Invariants: []schema.Invariant{costFits},
	Into:       schema.Bind(func(l *Limit, cost int64) { l.Cost = cost }),
}

var errorMessageField = schema.Field{
	Name: "error_message", Type: schema.String, Must: must{schema.Length(1, 4096)},
	Doc:  "The `message` in a refusal's body.",
	Into: schema.Bind(func(l *Limit, message string) { l.ErrorMessage = message }),
}

var rulesField = schema.Field{
	Name: "rules", Type: schema.Array, Must: must{schema.Length(0, MaxRules)},
	Doc: "More limits. A request must pass every limit that applies to it. " +
		"A rule takes `error_code` and `error_message` from the main limit.",
	Elements: &schema.Field{
		Type:   schema.Record,
		Fields: slices.Concat(ruleFields, limitFields),
		Checks: limitChecks,
	},
	Into: schema.Bind(func(c *Config, rules []schema.Values) {
		for _, rule := range rules {
			c.addLimit(rule, c.Main())
		}
	}),
}

// ruleFields are those that only a rule has, or whose default differs from the main limit's.
var ruleFields = []schema.Field{
	{
		Name: "name", Type: schema.String, Required: true,
		Must: must{
			schema.Length(1, 64), schema.Matches("a name of letters, digits and . _ : -", "^[A-Za-z0-9._:-]+$"),
		},
		Doc: "Names the rule's counters and its audit records. Each rule of an instance needs a name " +
			"of its own.",
		Invariants: []schema.Invariant{namesDiffer},
		Into:       schema.Bind(func(l *Limit, name string) { l.Name = name }),
	},
	costField.WithDefault(1),
	{
		Name: "dry_run", Type: schema.Boolean, IfUnset: "`false`",
		Doc: "The rule counts and writes audit records, but never refuses or delays a request. " +
			"The other limits still do.",
		Into: schema.Bind(func(l *Limit, on bool) { l.DryRun = on }),
	},
	fields.ErrorCodeField("The status of a refusal.").WhenUnset("the main limit's"),
	errorMessageField.WhenUnset("the main limit's"),
}

// namesakes counts the earlier rules that have this rule's name.
func namesakes(rule schema.Values) (n int) {
	for _, earlier := range rule.Earlier() {
		if earlier.String("name") == rule.String("name") {
			n++
		}
	}
	return n
}
