package expression

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/identity"
)

const (
	// maxSteps bounds an evaluation, in CEL's measure of cost. Looking through 10,000 tags fits.
	maxSteps = 100_000

	// longestLoop ends a loop whose steps are slow, such as comparing long lists, which CEL counts as cheap.
	longestLoop = 500 * time.Millisecond
)

// Holds evaluates a [Condition].
func (e *Expression) Holds(request *identity.Request) (bool, error) {
	result, err := e.evaluate(request, 0)
	if err != nil {
		return false, err
	}
	holds, ok := result.(types.Bool)
	if !ok {
		return false, ErrResult
	}
	return bool(holds), nil
}

// Key evaluates a [Key]. A number counts by its digits, and blank text counts as null.
func (e *Expression) Key(request *identity.Request) (string, error) {
	result, err := e.evaluate(request, 0)
	if err != nil {
		return "", err
	}
	switch result.(type) {
	case types.String, types.Int, types.Uint, types.Double:
		key, _ := result.ConvertToType(types.StringType).(types.String)
		if strings.TrimSpace(string(key)) == "" {
			return "", ErrNull
		}
		return string(key), nil
	}
	return "", ErrResult
}

// Limit evaluates a [Limit], and rounds it down.
func (e *Expression) Limit(request *identity.Request) (int64, error) {
	return e.amount(request, 0, math.Floor)
}

// Cost evaluates a [Cost], and rounds it up.
func (e *Expression) Cost(request *identity.Request) (int64, error) {
	return e.amount(request, 0, roundUp)
}

// ReplyCost evaluates a [ReplyCost], and rounds it up. usual is what the reply would cost without it.
func (e *Expression) ReplyCost(reply facts.Source, usual int64) (int64, error) {
	return e.amount(&identity.Request{Source: reply}, usual, roundUp)
}

// roundUp allows for floating point, in which 30 × 0.1 is a little over 3.
func roundUp(n float64) float64 { return math.Ceil(n * (1 - 1e-14)) }

// amount returns a result from 0 to [limiter.MaxLimit].
func (e *Expression) amount(request *identity.Request, usualCost int64, round func(float64) float64) (int64, error) {
	result, err := e.evaluate(request, usualCost)
	if err != nil {
		return 0, err
	}
	n := math.NaN()
	switch number := result.(type) {
	case types.Int:
		n = float64(number)
	case types.Uint:
		n = float64(number)
	case types.Double:
		n = float64(number)
	}
	if math.IsNaN(n) || n < 0 {
		return 0, ErrResult
	}
	return int64(min(round(n), limiter.MaxLimit)), nil
}

// evaluate returns a result that is not null.
func (e *Expression) evaluate(request *identity.Request, usualCost int64) (ref.Val, error) {
	if e.program == nil {
		return nil, ErrMistake
	}
	run := evaluations.Get().(*evaluation)
	*run = evaluation{
		inputs:    e.inputs,
		request:   request,
		usualCost: usualCost,
		values:    slices.Grow(run.values, len(e.inputs))[:len(e.inputs)],
	}
	defer run.release()

	result, err := e.run(run)
	switch {
	case run.unknown != nil:
		return nil, run.unknown
	case err != nil:
		return nil, withoutValues(err)
	case result == types.NullValue:
		return nil, ErrNull
	}
	return result, nil
}

func (e *Expression) run(inputs *evaluation) (ref.Val, error) {
	if !e.loops {
		result, _, err := e.program.Eval(inputs)
		return result, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), longestLoop)
	defer cancel()
	result, _, err := e.program.ContextEval(ctx, inputs)
	if ctx.Err() != nil {
		return nil, ErrTooCostly
	}
	return result, err
}

// withoutValues replaces an error of CEL's, which may quote a header or a token.
func withoutValues(err error) error {
	if refusal, ok := errors.AsType[*identity.Refusal](err); ok {
		return refusal
	}
	_, cancelled := errors.AsType[interpreter.EvalCancelledError](err)
	switch {
	case cancelled, errors.Is(err, ErrTooCostly):
		return ErrTooCostly
	case errors.Is(err, errNoEntry):
		return errNoEntry
	}
	return ErrEvaluation
}

// An evaluation gives CEL the inputs of one expression for one request. Each is read once, if at all.
type evaluation struct {
	inputs    []input
	request   *identity.Request
	usualCost int64

	values  []ref.Val // for each input; nil until it is read
	unknown *Unknown  // the first input that the request's source could not tell
}

var evaluations = sync.Pool{New: func() any { return new(evaluation) }}

func (e *evaluation) release() {
	clear(e.values)
	*e = evaluation{values: e.values[:0]}
	evaluations.Put(e)
}

// ResolveName implements [interpreter.Activation].
func (e *evaluation) ResolveName(name string) (any, bool) {
	digits, isInput := strings.CutPrefix(name, "@")
	if !isInput {
		return nil, false
	}
	i, err := strconv.Atoi(digits)
	if err != nil {
		return nil, false
	}
	if e.values[i] == nil {
		e.values[i] = e.read(&e.inputs[i])
	}
	return e.values[i], true
}

// Parent implements [interpreter.Activation].
func (*evaluation) Parent() interpreter.Activation { return nil }

func (e *evaluation) read(in *input) ref.Val {
	source, isPartial := e.request.Source.(Partial)
	if !isPartial || in.fact == "" || source.Knows(in.fact) {
		return in.read(e)
	}
	if e.unknown == nil {
		e.unknown = &Unknown{Variable: in.name, Fact: in.fact}
	}
	return types.WrapErr(e.unknown)
}
