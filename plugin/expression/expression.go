// Package expression compiles and evaluates the CEL expressions of a limit.
//
// The variables are those of Kong's plugin conditions. An expression names each header, parameter and
// entry of kong.ctx.shared that it reads, so the facts that it needs are known when it is compiled. Its
// work is bounded, and none of its errors holds anything from a request.
package expression

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common"
	"cel.dev/cel-go/common/types"

	"rate-limiting-go/plugin/facts"
)

// A Kind is what an expression is for. It decides the type of the result, and which variables there are.
type Kind int

// The kinds.
const (
	Key Kind = iota
	Limit
	Cost
	Condition
	ReplyCost
)

// MaxLength is the most bytes in an expression.
const MaxLength = 4096

// An Expression is compiled CEL. It is safe for concurrent use.
type Expression struct {
	source  string
	program cel.Program // nil if source has a mistake
	inputs  []input
	loops   bool // it has a macro such as exists or map
	secret  bool // it reads something whose name suggests a secret
}

// A Mistake is why an expression does not compile. It quotes no literal, which may be a secret.
type Mistake struct {
	Line, Column int // from 1, in characters
	Message      string
}

func (m *Mistake) Error() string {
	return fmt.Sprintf("line %d, column %d: %s", m.Line, m.Column, m.Message)
}

func mistakeAt(at common.Location, message string) *Mistake {
	return &Mistake{Line: max(at.Line(), 1), Column: max(at.Column(), 0) + 1, Message: message}
}

// A definition is all that an expression is compiled from.
type definition struct {
	kind   Kind
	source string
}

var compiled cache[definition, Expression]

// Compile compiles an expression, unless an equal one is in use. Even with a mistake it returns one, which
// then fails every time.
func Compile(kind Kind, source string) (*Expression, *Mistake) {
	key := definition{kind: kind, source: source}
	if e := compiled.get(key); e != nil {
		return e, nil
	}
	e := &Expression{source: source}
	if mistake := e.compile(kind); mistake != nil {
		return &Expression{source: source}, mistake
	}
	compiled.put(key, e)
	return e, nil
}

func (e *Expression) compile(kind Kind) *Mistake {
	parsed, issues := environment().Parse(e.source)
	if issues.Err() != nil {
		return firstMistake(issues)
	}
	mistake := e.bindInputs(parsed.NativeRep(), kind)
	if mistake != nil {
		return mistake
	}

	env, err := environmentWith(e.inputs)
	if err != nil {
		return mistakeAt(common.NoLocation, err.Error())
	}
	checked, issues := env.Check(parsed)
	if issues.Err() != nil {
		return firstMistake(issues)
	}
	if result := checked.OutputType(); !kind.admits(result) {
		return mistakeAt(common.NoLocation, fmt.Sprintf("it gives %s, and must give %s", result, kind.result()))
	}

	// Counting steps takes longer than a simple expression. With no loop and no body, its length bounds it.
	options := []cel.ProgramOption{cel.EvalOptions(cel.OptOptimize)}
	if e.loops || e.ReadsBody() {
		options = append(options, cel.CostLimit(maxSteps), cel.InterruptCheckFrequency(1))
	}
	e.program, err = env.Program(checked, options...)
	if err != nil {
		return mistakeAt(common.NoLocation, "it converts a constant that does not fit the type")
	}
	return nil
}

func firstMistake(issues *cel.Issues) *Mistake {
	first := issues.Errors()[0]
	message := first.Message
	switch {
	case strings.Contains(message, "input '<EOF>'"), strings.Contains(message, "at '<EOF>'"):
		message = "syntax error: the expression ends too soon"
	case strings.HasPrefix(message, "Syntax error"): // the rest quotes the text
		message = "syntax error"
	}
	return mistakeAt(first.Location, strings.TrimSuffix(message, " (in container '')"))
}

// admits reports whether a result of this type can be of use.
func (k Kind) admits(t *cel.Type) bool {
	switch t.Kind() {
	case types.DynKind:
		return true
	case types.BoolKind:
		return k == Condition
	case types.StringKind:
		return k == Key
	case types.IntKind, types.UintKind, types.DoubleKind:
		return k != Condition
	}
	return false
}

func (k Kind) result() string {
	switch k {
	case Key:
		return "a string"
	case Condition:
		return "true or false"
	}
	return "a number"
}

// environment has the functions, and no variable.
var environment = sync.OnceValue(func() *cel.Env {
	env, err := cel.NewEnv(slices.Concat(functions, []cel.EnvOption{
		cel.CrossTypeNumericComparisons(true),
		cel.ParserExpressionSizeLimit(MaxLength),
		cel.EagerlyValidateDeclarations(true),
	})...)
	if err != nil {
		panic("expression: " + err.Error())
	}
	return env
})

// environments are by the types of their inputs. A program keeps its environment, which is larger than itself.
var environments cache[string, cel.Env]

// environmentWith returns [environment] with a variable for each input.
func environmentWith(inputs []input) (*cel.Env, error) {
	var signature strings.Builder
	for _, in := range inputs {
		signature.WriteString(in.celType.String() + ";")
	}
	if env := environments.get(signature.String()); env != nil {
		return env, nil
	}
	var declarations []cel.EnvOption
	for i, in := range inputs {
		declarations = append(declarations, cel.Variable(inputName(i), in.celType))
	}
	env, err := environment().Extend(declarations...)
	if err != nil {
		return nil, err
	}
	environments.put(signature.String(), env)
	return env, nil
}

// Source returns the expression as it was written.
func (e *Expression) Source() string { return e.source }

// Variables returns the names of what the expression reads, such as http.headers.x_tier.
func (e *Expression) Variables() []string {
	var names []string
	for _, in := range e.inputs {
		if !slices.Contains(names, in.name) {
			names = append(names, in.name)
		}
	}
	return names
}

// Needs returns the facts that the expression reads. The body is not among them: see [Expression.ReadsBody].
func (e *Expression) Needs() facts.Needs {
	var needs facts.Needs
	for _, in := range e.inputs {
		if in.fact != "" && in.fact != facts.Body {
			needs.Require(in.fact)
		}
		needs.Require(in.others...)
	}
	return needs
}

// ReadsBody reports whether the expression may read the request's body.
func (e *Expression) ReadsBody() bool { return e.reads("http.body") }

// Hashed reports whether a key that the expression makes is to be stored as a digest. It is if it may hold
// a client's own text, or something that is named like a secret.
func (e *Expression) Hashed() bool { return e.secret || e.reads("http.") }

// OnlyReadsCaller reports whether the expression gives the same result for all requests of one caller.
func (e *Expression) OnlyReadsCaller() bool {
	return !slices.ContainsFunc(e.inputs, func(in input) bool { return !in.ofCaller })
}

func (e *Expression) reads(prefix string) bool {
	return slices.ContainsFunc(e.inputs, func(in input) bool { return strings.HasPrefix(in.name, prefix) })
}

// The ways in which an expression fails, beside [Unknown].
var (
	ErrNull       = errors.New("it gave null")
	ErrResult     = errors.New("its result has the wrong type or is out of range")
	ErrTooCostly  = errors.New("it took too many steps")
	ErrMistake    = errors.New("it does not compile")
	ErrEvaluation = errors.New("it met null, a missing key or a value of the wrong type")
)

// A Partial is a source of facts, such as a log, that cannot tell some of them.
type Partial interface {
	// Knows reports whether an empty fact means that the request has none.
	Knows(facts.Fact) bool
}

// An Unknown is the failure of an expression that reads what a [Partial] cannot tell.
type Unknown struct {
	Variable string
	Fact     facts.Fact
}

func (u *Unknown) Error() string { return "it reads " + u.Variable + ", which is not known" }
