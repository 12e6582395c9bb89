package config

import (
	"strings"

	"rate-limiting-go/plugin/expression"
	"rate-limiting-go/plugin/schema"
)

// Expressions work out a limit's settings for each request. Each is nil if it is unset.
type Expressions struct {
	Condition, CustomKey, Cost, ReplyCost *expression.Expression

	Limit []*expression.Expression // for each of the limit's first windows
}

// OfRequest returns those that are set and are evaluated when a request arrives.
func (e *Expressions) OfRequest() []*expression.Expression {
	var set []*expression.Expression
	for _, one := range append([]*expression.Expression{e.Condition, e.CustomKey, e.Cost}, e.Limit...) {
		if one != nil {
			set = append(set, one)
		}
	}
	return set
}

// A Mistake is an expression that does not compile, which Kong cannot tell. It fails for every request.
type Mistake struct {
	Path schema.Path
	*expression.Mistake
}

func (m Mistake) problem() schema.Problem {
	return schema.Problem{Path: m.Path, Message: m.Error(), Suggestion: "until then, it fails for every request"}
}

// A compiler compiles the expressions of one limit.
type compiler struct {
	Expressions
	record   schema.Values
	mistakes []Mistake
}

// compile returns nil for a blank expression, and for one that a tool such as decK has yet to fill in.
func (c *compiler) compile(kind expression.Kind, source string, at ...schema.Step) *expression.Expression {
	if strings.TrimSpace(source) == "" || c.record.IsTemplate(at) {
		return nil
	}
	compiled, mistake := expression.Compile(kind, source)
	if mistake != nil {
		c.mistakes = append(c.mistakes, Mistake{Path: c.record.Path().Join(at), Mistake: mistake})
	}
	return compiled
}

// compileExpressions gives l the expressions of its record, and returns their mistakes.
func (l *Limit) compileExpressions(limit schema.Values, written writtenWindows) []Mistake {
	c := compiler{record: limit.Record("expressions")}
	c.record.Fill(&c)
	l.Expressions = c.Expressions

	// A window that repeats another's size has been dropped, and its expression goes with it.
	l.Expressions.Limit = nil
	for _, w := range l.Windows {
		if i := written.indexOf(w.Size); i < len(c.Limit) {
			l.Expressions.Limit = append(l.Expressions.Limit, c.Limit[i])
		}
	}
	return c.mistakes
}

var expressionText = must{schema.Length(0, expression.MaxLength)}

// expressionField declares an expression. member returns where it is kept.
func expressionField(
	name string, kind expression.Kind, member func(*compiler) **expression.Expression, doc string,
) schema.Field {
	return schema.Field{
		Name: name, Type: schema.String, Must: expressionText, Doc: doc,
		Into: schema.Bind(func(c *compiler, source string) {
			*member(c) = c.compile(kind, source, schema.Step{Name: name})
		}),
	}
}

var expressionsField = schema.Field{
	Name: "expressions", Type: schema.Record,
	Doc: "Settings that are worked out for each request, in the language CEL. If one fails or gives null, the " +
		"ordinary field of the same name applies.",
	Invariants: []schema.Invariant{expressionsHaveWindows, replyCostHasReply},
	Fields: []schema.Field{
		expressionField("condition", expression.Condition,
			func(c *compiler) **expression.Expression { return &c.Condition },
			"The limit applies when this is true, and when it fails."),
		expressionField("custom_key", expression.Key,
			func(c *compiler) **expression.Expression { return &c.CustomKey },
			"Requests with the same result count together."),
		{
			Name: "limit", Type: schema.Array, Must: must{schema.Length(0, MaxWindows)},
			Elements: &schema.Field{Type: schema.String, Must: expressionText},
			Doc: "The number for each window, in the order of `limit`. An empty string keeps that window's number. " +
				"An entry of `group_limits` or a `limit:` tag goes before it.",
			Into: schema.Bind(func(c *compiler, sources []string) {
				for i, source := range sources {
					at := schema.Path{}.Field("limit").Entry(i)
					c.Limit = append(c.Limit, c.compile(expression.Limit, source, at...))
				}
			}),
		},
		expressionField("cost", expression.Cost,
			func(c *compiler) **expression.Expression { return &c.Cost },
			"What the request costs, rounded up. With 0 it passes even if the limit is used up."),
		expressionField("reply_cost", expression.ReplyCost,
			func(c *compiler) **expression.Expression { return &c.ReplyCost },
			"What the request costs once its reply is known, in a limit with `on_reply`. "+
				"The variable `cost` is what it would cost otherwise.").OnlyByBridge(),
	},
}
